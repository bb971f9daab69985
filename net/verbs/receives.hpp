// Registered buffers, and the receives that are posted in them.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "net/verbs/adapter.hpp"

namespace mpix::net::verbs {

// Pages that only the local adapter can reach. Making and destroying them blocks.
class Buffers {
 public:
  Buffers() = default;
  // Throws Failure.
  Buffers(const Adapter& adapter, std::size_t bytes);

  std::byte* data() const { return memory_.get(); }
  std::uint32_t key() const { return region_->lkey; }

 private:
  Mapping memory_;
  Owned<ibv_mr> region_;
};

// The receives of one QP or SRQ. Those that have been taken are posted again in batches.
class Receives {
 public:
  // The low 16 bits of each wr_id are its index, and the others are `id`. All count as taken.
  void lay_out(std::uint64_t id, std::byte* memory, std::uint32_t key, int count,
               std::uint32_t each);
  void serve(ibv_qp* qp, ibv_srq* srq) {
    qp_ = qp;
    srq_ = srq;
    skipped_ = qp != nullptr && qp->qp_type == IBV_QPT_UD ? sizeof(ibv_grh) : 0;
  }

  // The bytes of a completion, valid until the next post(). Once a batch has been taken, this
  // joins the list `due`.
  std::span<const std::byte> take(const ibv_wc& entry, Receives*& due) {
    ibv_recv_wr& request = requests_[static_cast<std::uint16_t>(entry.wr_id)];
    request.next = std::exchange(taken_, &request);
    if (++taken_count_ == batch_) next_due = std::exchange(due, this);
    if (entry.status != IBV_WC_SUCCESS || entry.byte_len < skipped_) return {};
    return {reinterpret_cast<const std::byte*>(request.sg_list->addr) + skipped_,
            entry.byte_len - skipped_};
  }
  // For a QP that has been reset.
  void take_all();
  // Returns an errno value.
  int post();

  Receives* next_due = nullptr;

 private:
  std::vector<ibv_recv_wr> requests_;
  ibv_recv_wr* taken_ = nullptr;
  int taken_count_ = 0;
  int batch_ = 1;
  std::uint32_t skipped_ = 0;  // bytes before the payload
  ibv_qp* qp_ = nullptr;
  ibv_srq* srq_ = nullptr;
  std::vector<ibv_sge> buffers_;
};

}  // namespace mpix::net::verbs
