// What Python asks about the current card.
#pragma once

#include <string>
#include <vector>

namespace ctf {

// What the kernels were compiled for, such as "sm_90".
std::vector<std::string> architectures();

// Why this build's kernels cannot run on the current card, or "" if they can.
std::string device_problem();

template <class Def>
void export_device(Def def) {
  def("device_problem", device_problem);
}

}  // namespace ctf
