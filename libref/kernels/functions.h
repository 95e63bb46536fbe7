// The functions of one or two numbers that elementwise primitives compute.
#pragma once

#include "libref/ball/function.h"

namespace msref::functions {

extern const Function kIdentity, kNeg, kAbs, kSign, kFloor, kCeil, kTrunc, kRound;
extern const Function kAdd, kSub, kMul, kDiv, kFloorDiv, kMod, kFloorMod, kMaximum, kMinimum;
extern const Function kReciprocal, kSqrt, kRsqrt, kPow, kSquare, kExp, kExpm1, kLog, kTanh, kErf;
extern const Function kSin, kCos, kAsin, kAcos, kAtan, kAtan2, kAsinh, kAcosh;
extern const Function kLog1p, kTan, kAtanh, kBitAnd, kBitOr, kBitXor, kInvert, kLeftShift, kRightShift;
extern const Function kEqual, kNotEqual, kGreater, kGreaterEqual, kIsNan, kIsInf, kIsFinite, kAnd, kOr, kNot;

}  // namespace msref::functions
