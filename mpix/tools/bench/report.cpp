// mpix-bench-report: sets the first contender's medians against those of its best rival, worst
// row first, sums up each family, and draws the chart.
//
//   mpix-bench-report [--chart FILE.svg] SAMPLES.json...
#define FMT_HEADER_ONLY
#include <fmt/ostream.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>

#include "mpix/tools/bench/options.hpp"
#include "mpix/tools/bench/results.hpp"

namespace mpix::bench {
namespace {

struct Row {
  double ratio() const { return rival.value / ours.value; }

  std::string workload;
  std::string placement;
  Median ours;
  Median rival;
  std::string rival_name;
  std::vector<Median> all;
};

std::vector<Row> compare(const std::vector<Sample>& samples,
                         const std::vector<std::string>& contenders) {
  const std::vector<std::string> workloads = distinct(samples, &Sample::workload);
  std::map<std::string, std::vector<Sample>> samples_of;
  for (const Sample& sample : samples) samples_of[sample.workload].push_back(sample);
  std::vector<Row> rows;
  for (const char* placement : {"near", "far", "any"}) {
    for (const std::string& workload : workloads) {
      Row row{workload, placement, {}, {}, {}, {}};
      // The best rival may be one that never ran with the cores placed like this.
      bool complete = true;
      for (const std::string& contender : contenders) {
        const Median median =
            row.all.emplace_back(median_of(samples_of[workload], contender, workload, placement));
        complete &= median.samples > 0 ||
                    std::ranges::count(samples_of[workload], contender, &Sample::contender) == 0;
        if (contender == contenders[0]) {
          row.ours = median;
        } else if (median.samples > 0 &&
                   (row.rival.samples == 0 || median.value < row.rival.value)) {
          row.rival = median;
          row.rival_name = contender;
        }
      }
      if (complete && row.ours.samples > 0 && row.rival.samples > 0) rows.push_back(row);
    }
  }
  return rows;
}

void print_markdown(const std::vector<Row>& rows, const std::vector<std::string>& contenders) {
  fmt::print("| Workload | Cores | {} | Best rival / ours |\n|---|---|",
             fmt::join(contenders, " | "));
  for (std::size_t i = 0; i <= contenders.size(); ++i) fmt::print("--:|");
  for (const Row& row : rows) {
    fmt::print("\n| {} | {} |", row.workload, row.placement);
    for (const Median& median : row.all)
      fmt::print(" {} |", median.samples > 0 ? rounded(median.value) : "-");
    fmt::print(" {} |", rounded(row.ratio()));
  }
  fmt::print("\n");
}

// The rows are in the order of their ratios.
void print_families(const std::vector<Row>& rows) {
  std::map<std::string, std::vector<const Row*>> families;
  for (const Row& row : rows) families[group_of(row.workload)].push_back(&row);
  fmt::print(
      "\n| Family | Rows | Lost | Median | Worst | Worst row |\n|---|--:|--:|--:|--:|---|\n");
  for (const auto& [family, members] : families) {
    const std::size_t count = members.size();
    const double median = (members[(count - 1) / 2]->ratio() + members[count / 2]->ratio()) / 2;
    const auto lost = std::count_if(members.begin(), members.end(),
                                    [](const Row* row) { return row->ratio() < 1; });
    const Row& worst = *members.front();
    fmt::print("| {} | {} | {} | {} | {} | {}, {} |\n", family, count, lost, rounded(median),
               rounded(worst.ratio()), worst.workload, worst.placement);
  }
}

// Bars start at parity, on a logarithmic scale, so a loss points the other way.
void draw(const std::vector<Row>& rows, const std::string& file) {
  constexpr int top = 44;
  constexpr int pitch = 20;
  const int bottom = top + pitch * static_cast<int>(rows.size());
  const auto x_of = [](double ratio) { return 260 + 46 * std::log2(ratio); };
  std::ofstream svg(file);
  svg.exceptions(std::ios::failbit | std::ios::badbit);
  fmt::print(svg,
             "<svg xmlns='http://www.w3.org/2000/svg' width='800' height='{}' "
             "font-family='sans-serif' font-size='12'>\n"
             "<rect width='100%' height='100%' fill='white'/>\n"
             "<text x='12' y='24' font-size='15'>How many times as fast as the best rival in each "
             "row</text>\n",
             bottom + 28);
  for (const double tick : {0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0}) {
    fmt::print(svg,
               "<path d='M{0:.0f} {1}V{2}' stroke='{3}'/><text x='{0:.0f}' y='{4}' "
               "text-anchor='middle'>{5}x</text>\n",
               x_of(tick), top - 4, bottom, tick == 1 ? "black" : "#ddd", bottom + 16, tick);
  }
  int y = top;
  for (const Row& row : rows) {
    const auto [left, right] = std::minmax({x_of(1), x_of(row.ratio())});
    fmt::print(svg,
               "<text x='12' y='{0}'>{1}, cores {2}</text><rect x='{3:.1f}' y='{4}' "
               "width='{5:.1f}' height='14' fill='{6}'/>"
               "<text x='{7:.1f}' y='{0}'>{8}x <tspan fill='#666'>{9}</tspan></text>\n",
               y + 11, row.workload, row.placement, left, y, right - left,
               row.ratio() >= 1 ? "#2b6cb0" : "#c53030", right + 6, rounded(row.ratio()),
               row.rival_name);
    y += pitch;
  }
  svg << "</svg>" << std::endl;
}

void report(std::vector<std::string> arguments) {
  std::string chart;
  if (arguments.size() > 1 && arguments[0] == "--chart") {
    chart = arguments[1];
    arguments.erase(arguments.begin(), arguments.begin() + 2);
  }
  std::vector<Sample> samples;
  for (const std::string& file : arguments) {
    const std::vector<Sample> more = read_json(file);
    samples.insert(samples.end(), more.begin(), more.end());
  }
  const std::vector<std::string> contenders = distinct(samples, &Sample::contender);
  if (contenders.size() < 2)
    throw std::runtime_error("give the JSON files of two contenders or more, ours first");
  std::vector<Row> rows = compare(samples, contenders);
  if (!chart.empty()) draw(rows, chart);
  std::stable_sort(rows.begin(), rows.end(),
                   [](const Row& one, const Row& other) { return one.ratio() < other.ratio(); });
  print_markdown(rows, contenders);
  print_families(rows);
}

}  // namespace
}  // namespace mpix::bench

int main(int argc, char** argv) {
  try {
    mpix::bench::report({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "mpix-bench-report: {}\n", error.what());
    return 1;
  }
}
