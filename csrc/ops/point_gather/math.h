// Where each output finds its inputs.
#pragma once

#include <mmf/tensor.h>

namespace mmf {

template <class A>
struct Gathering {
  const int32_t* indices;
  const A* weights;
  int64_t channels, points, outputs, terms;

  Gathering(const TensorView& features, const In& indices, const In& weights)
      : indices(indices.data<int32_t>()),
        weights(weights.data<A>()),
        channels(features.size[1]),
        points(features.size[2]),
        outputs(indices.size[1]),
        terms(indices.size[2]) {}

  // Calls visit(point, weight) for the terms of one output.
  template <class Visit>
  MMF_INLINE void for_each_term(int64_t entry, int64_t output, const Visit& visit) const {
    const int64_t first = (entry * outputs + output) * terms;
    for (int64_t i = first; i < first + terms; ++i) {
      if (uint64_t(indices[i]) < uint64_t(points)) visit(indices[i], weights ? weights[i] : A(1));
    }
  }
};

// An edge joins a point to one of its neighbours. Edges are numbered as `indices` is laid out.
struct Edges {
  struct Ends {
    bool exist;
    int64_t neighbour, centre;  // Offsets into the features.
  };

  const int32_t* indices;
  int64_t in_cloud, in_point, points, bases, channels;

  Edges(const In& indices, const In& features)
      : indices(indices.data<int32_t>()),
        in_cloud(indices.size[1] * indices.size[2]),
        in_point(indices.size[2]),
        points(features.size[1]),
        bases(features.size[2]),
        channels(features.size[3]) {}

  MMF_INLINE Ends of(int64_t edge) const {
    const int64_t neighbour = indices[edge], centre = indices[edge - edge % in_point];
    const int64_t first = edge / in_cloud * points;
    return {uint64_t(neighbour) < uint64_t(points) && uint64_t(centre) < uint64_t(points),
            (first + neighbour) * bases * channels, (first + centre) * bases * channels};
  }
};

}  // namespace mmf
