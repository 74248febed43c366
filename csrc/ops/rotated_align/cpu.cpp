#include "../sampling/cpu.h"
#include "math.h"

namespace mmf {
namespace {

template <class A>
Plans<A> plan_boxes(const BoxedImages<A>& boxes, const TensorView& maps, const TensorView& pooled) {
  Plans<A> plans = {list_taps<A>(boxes, maps, pooled), {}};
  const std::vector<Span> whole(maps.size[2], Span{0, int32_t(maps.size[3])});
  for (int64_t image = 0; image < maps.size[0]; ++image) plans.images.push_back({{image}, {}, {}, whole});
  return plans;
}

template <class T, class A>
void mix_planes(const Turn<A> turn, const T* first, const T* second, int64_t count, T* mixed) {
  constexpr int kLanes = simd::kLanes<A>;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    simd::store(mixed + i, turn.mix(simd::load(first + i), simd::load(second + i)));
  for (; i < count; ++i) mixed[i] = T(turn.mix(A(first[i]), A(second[i])));
}

}  // namespace

void roi_align_rotated(Context&, const In& input, const In& rois, double scale, int64_t sampling_ratio,
                       bool aligned, bool clockwise, const Out& output) {
  dispatch_planes(input.dtype, input.size[1], [&]<class T, class P>(T, P) {
    const RotatedRois<Acc<T>> sampler(input, rois, output, scale, sampling_ratio, aligned, clockwise);
    gather<T, P>(input, plan_regions<Acc<T>>(sampler, input, output), output);
  });
}

void roi_align_rotated_backward(Context&, const In& grad, const In& input, const In& rois, double scale,
                                int64_t sampling_ratio, bool aligned, bool clockwise, const Out& grad_input) {
  dispatch_planes(grad.dtype, grad.size[1], [&]<class T, class P>(T, P) {
    const RotatedRois<Acc<T>> sampler(input, rois, grad, scale, sampling_ratio, aligned, clockwise);
    scatter<T, P>(grad, plan_regions<Acc<T>>(sampler, grad_input, grad), grad_input);
  });
}

void turn_orientations(Context&, const In& pooled, const In& rois, int64_t orientations, bool transposed,
                       const Out& output) {
  dispatch(pooled.dtype, [&]<class T>(T) {
    const auto source = pooled.maps<T>();
    const auto target = output.maps<T>();
    const auto* rows = rois.data<Acc<T>>();
    prefer_huge_pages(target.data, target.numel() * sizeof(T));
    parallel_for(source.batch, 8, [&](int64_t begin, int64_t end) {
      for (int64_t r = begin; r < end; ++r) {
        const Turn turn(rows[6 * r + 5], int32_t(orientations), transposed);
        for (int64_t c = 0; c < source.channels; ++c) {
          mix_planes(turn, source.at(r, turn.source(c, 0)), source.at(r, turn.source(c, 1)),
                     source.height * source.width, target.at(r, c));
        }
      }
    });
  });
}

void rotated_feature_align(Context&, const In& input, const In& boxes, double scale, bool with_corners,
                           const Out& output) {
  dispatch_planes(input.dtype, input.size[1], [&]<class T, class P>(T, P) {
    gather<T, P>(input, plan_boxes(BoxedImages<Acc<T>>(boxes, scale, with_corners), input, output), output);
  });
}

void rotated_feature_align_backward(Context&, const In& grad, const In& boxes, double scale,
                                    bool with_corners, const Out& grad_input) {
  dispatch_planes(grad.dtype, grad.size[1], [&]<class T, class P>(T, P) {
    const BoxedImages<Acc<T>> sampler(boxes, scale, with_corners);
    scatter<T, P>(grad, plan_boxes(sampler, grad_input, grad), grad_input);
  });
}

}  // namespace mmf
