// Where each run of a clip comes from. A run is one group of channels in one frame.
#pragma once

#include <mmf/tensor.h>

namespace mmf {

struct ShiftedRuns {
  const int64_t* shifts;
  int64_t frames, groups, length;

  ShiftedRuns(const In& input, const In& shift)
      : shifts(shift.data<int64_t>()), frames(input.size[1]), groups(input.size[2]), length(input.size[3]) {}

  // Negative if it would lie outside the clip.
  MMF_INLINE int64_t source(int64_t run) const {
    const int64_t frame = run / groups % frames,
                  shift = shifts[run / groups / frames * groups + run % groups];
    return shift <= frame && shift > frame - frames ? run - shift * groups : -1;
  }
};

}  // namespace mmf
