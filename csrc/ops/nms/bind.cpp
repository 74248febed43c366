// Greedy and soft non-maximum suppression. `boxes` is (N, 4) and `scores` (N), of one dtype; `labels` is
// (N) int64 or None. All are contiguous. Boxes with different labels never meet.
#include <mmf/bind.h>

namespace mmf {

// Both fill the leading rows of `dets` (N, 5) and `keep` (N), best first, and return how many. Scores are
// filtered only by a positive `score_threshold`, and at most `limit` boxes are kept.
int64_t nms(Context&, const In& boxes, const In& scores, const In& labels, double iou_threshold,
            int64_t offset, double score_threshold, int64_t limit, const Out& dets, const Out& keep);
int64_t soft_nms(Context&, const In& boxes, const In& scores, const In& labels, double iou_threshold,
                 double sigma, double min_score, int64_t method, int64_t offset, const Out& dets,
                 const Out& keep);

// Fills `order` (N) with the boxes, best first, and `leaders` (N) with the place in that order of the kept
// box which each of them joins.
void nms_match(Context&, const In& boxes, const In& scores, double iou_threshold, const Out& order,
               const Out& leaders);

MMF_BIND(nms);
MMF_BIND(soft_nms);
MMF_BIND(nms_match);

}  // namespace mmf
