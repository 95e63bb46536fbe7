// Any pooling with fixed sizes, as a Gather of each window's cells and a reduction over them.
#pragma once

#include "libconvert/ops/builder.h"

namespace msconv {

void gathered_maximum(Builder& b);
void gathered_argmax(Builder& b);
void gathered_mean(Builder& b);

}  // namespace msconv
