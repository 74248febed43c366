// A block has a tile. Its writes coalesce, and its slanted reads share sectors in the first-level cache.
#include <mmf/cuda.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

template <class Typed>
__global__ void __launch_bounds__(kBlock) copy_tiles(Typed shear) {
  __shared__ typename Typed::Tile shared;
  if (threadIdx.x == 0) shared = shear.tile(blockIdx.x);
  __syncthreads();
  const auto tile = shared;
  const auto width = unsigned(shear.relative.width), count = unsigned(shear.tile_rows()) * width;
#pragma unroll 4
  for (unsigned element = threadIdx.x; element < count; element += kBlock) {
    const unsigned slow = element / width, fast = element % width;
    tile.copy(shear.runs_along_i() ? fast : slow, shear.runs_along_i() ? slow : fast);
  }
}

struct Launch {
  Context& context;

  template <class Typed>
  void operator()(const Typed& shear) const {
    launch(context, copy_tiles<Typed>, shear.tiles(), kBlock, shear);
  }
};

}  // namespace

void psa_mask(Context& context, const In& relative, int64_t mask_height, int64_t mask_width, bool distribute,
              const Out& absolute) {
  dispatch_shear(relative, absolute, mask_height, mask_width, distribute, Launch{context});
}

void psa_mask_backward(Context& context, const In& absolute, int64_t mask_height, int64_t mask_width,
                       bool distribute, const Out& relative) {
  dispatch_shear(relative, absolute, mask_height, mask_width, distribute, Launch{context});
}

}  // namespace mmf
