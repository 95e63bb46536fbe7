// Example definitions, one release after those in ../old.
#ifndef DEMO_OPS_H
#define DEMO_OPS_H

namespace ge {

/**
 * @brief Multiplies by a factor and adds a bias.
 */
REG_OP(Affine)
    .INPUT(x, TensorType({DT_FLOAT, DT_FLOAT16, DT_BF16}))
    .OPTIONAL_INPUT(bias, TensorType({DT_FLOAT32, DT_FLAOT16))  // Two slips of the kind that shipped headers have.
    .OUTPUT(y, TensorType({DT_FLOAT16, DT_FLOAT, DT_DOUBLE}))
    .ATTR(factor, Float, 1.f / 4)
    .ATTR(axes, ListInt, {0})
    .ATTR(mode, String, "fast")
    .OP_END_FACTORY_REG(Affine)

/**
 * @brief Joins tensors along an axis.
 */
REG_OP(Join)
    .DYNAMIC_INPUT(x, TensorType::RealNumberType())
    .INPUT(axis, TensorType({DT_INT32, DT_INT64}))
    .OUTPUT(y, TensorType::RealNumberType())
    .REQUIRED_ATTR(N, Int)
    .OP_END_FACTORY_REG(Join)

/**
 * @brief Takes x1 where the condition holds, and x2 elsewhere.
 */
REG_OP(Choose)
    .OPTIONAL_INPUT(condition, TensorType({DT_BOOL}))
    .INPUT(x1, "T")
    .INPUT(x2, "T")
    .OUTPUT(y, "T")
    .ATTR(dtype, Type, DT_FLOAT)
    .DATATYPE(T, TensorType::NumberType())
    .OP_END_FACTORY_REG(Choose)

}  // namespace ge

#endif
