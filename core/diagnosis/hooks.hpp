// Connects the reports and checks to the folders below, which know them only as hooks.
#pragma once

namespace mpix::core {

void install_diagnosis();

}  // namespace mpix::core
