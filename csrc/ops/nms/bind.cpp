// Greedy and soft non-maximum suppression. `boxes` is (N, 4) and `scores` (N), of one dtype; `labels` is
// (N) int64 or None. All are contiguous. Boxes with different labels never meet.
#include <mmf/bind.h>

namespace mmf {

// Both return the (K, 5) kept boxes with their scores, best first, and their (K) indices. Scores are filtered
// only by a positive `score_threshold`, and at most `limit` boxes are kept.
Outs<2> nms(Context&, const In& boxes, const In& scores, const In& labels, double iou_threshold,
            int64_t offset, double score_threshold, int64_t limit);
Outs<2> soft_nms(Context&, const In& boxes, const In& scores, const In& labels, double iou_threshold,
                 double sigma, double min_score, int64_t method, int64_t offset);

// Fills `order` (N) with the boxes, best first, and `leaders` (N) with the place in that order of the kept
// box which each of them joins.
void nms_match(Context&, const In& boxes, const In& scores, double iou_threshold, const Out& order,
               const Out& leaders);

MMF_BIND(nms);
MMF_BIND(soft_nms);
MMF_BIND(nms_match);

}  // namespace mmf
