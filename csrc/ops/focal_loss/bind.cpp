// Focal losses. Every tensor is contiguous.
//
// `input` is (N, C), `target` is (N) in int64, and `weight` is None or (C) in the accumulation type. Every
// loss is multiplied by `scale`. An `output` or `grad` with no dimensions is the sum of the losses; otherwise
// it is (N, C) for the sigmoid, and (N) for the softmax.
#include <mmf/bind.h>

namespace mmf {

void sigmoid_focal_loss(Context&, const In& input, const In& target, const In& weight, double gamma,
                        double alpha, double scale, const Out& output);

void sigmoid_focal_loss_backward(Context&, const In& grad, const In& input, const In& target,
                                 const In& weight, double gamma, double alpha, double scale,
                                 const Out& grad_input);

void softmax_focal_loss(Context&, const In& input, const In& target, const In& weight, double gamma,
                        double alpha, double scale, const Out& output);

void softmax_focal_loss_backward(Context&, const In& grad, const In& input, const In& target,
                                 const In& weight, double gamma, double alpha, double scale,
                                 const Out& grad_input);

MMF_BIND(sigmoid_focal_loss);
MMF_BIND(sigmoid_focal_loss_backward);
MMF_BIND(softmax_focal_loss);
MMF_BIND(softmax_focal_loss_backward);

}  // namespace mmf
