// Example definitions, as of a first release. ../new has the next one.
#ifndef DEMO_OPS_H
#define DEMO_OPS_H

namespace ge {

/**
 * @brief Multiplies by a factor and adds a bias.
 *
 * @par Inputs:
 * @li x: the data. \n
 * @li bias: added last, if connected.
 */
REG_OP(Affine)
    .INPUT(x, TensorType({DT_FLOAT16, DT_FLOAT, DT_DOUBLE}))
    .OPTIONAL_INPUT(bias, TensorType({DT_FLOAT16, DT_FLOAT}))
    .OUTPUT(y, TensorType::FloatingDataType())
    .ATTR(factor, Float, 0.25f)
    .ATTR(axes, ListInt, {0, 1})
    .OP_END_FACTORY_REG(Affine)

/**
 * @brief Joins tensors along an axis.
 */
REG_OP(Join)
    .DYNAMIC_INPUT(x, TensorType::RealNumberType())
    .INPUT(axis, TensorType::IndexNumberType())
    .OUTPUT(y, TensorType::RealNumberType())
    .REQUIRED_ATTR(N, Int)
    .OP_END_FACTORY_REG(Join)

REG_OP(Retired)
    .INPUT(x, TensorType::ALL())
    .OP_END_FACTORY_REG(Retired)

}  // namespace ge

#endif
