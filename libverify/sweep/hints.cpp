#include "libverify/sweep/hints.h"

#include <algorithm>
#include <map>
#include <span>

namespace msverify::sweeping {
namespace {

struct Hint {
  std::string_view names;  // With spaces between.
  std::string_view text;
};

// The generator sets `type`, the type under test, ONNX's `opset`, and `n` where an operator's name has a digit, as in
// MaxPool2d.
constexpr Hint kVariables[] = {
    {"S", "shape(1|2|2|3|4)"},
    {"r", "len(S)"},
    {"a", "-r..r-1"},
    {"axes", "some(r)-r*(0|0|1)"},
    {"i", "'int32'|'int64'"},
    {"other", "'float32'|'float16'|'bfloat16'|'float64'|'int8'|'uint8'|'int16'|'int32'|'int64'|'bool'"},
    {"parameter", "type|'float32'"},
    {"batch", "shape(1|1|2)"},
    {"results", "0"},  // How many the node declares. With none, it has all that it gives.
                       // Windows over `n` axes.
    {"n", "1..3"},
    {"window", "rep(n,1)..3"},
    {"step", "rep(n,1)..3"},
    {"gap", "rep(n,1)|rep(n,1)..2"},
    {"border", "0..window/2"},
    {"span", "(window-1)*gap+1"},
    {"plane", "shape(n)"},
    {"image", "[N,C,*plane]"},
    {"pooled", "(plane-window)/step+1"},
    {"spread", "(plane-1)*step+span-2*border"},
    {"groups", "1|1|2|3"},
    // Slices and pads.
    {"first", "0..S-1"},
    {"last", "first+1..S"},
    {"widths", "zip(rep(r,0)..2,rep(r,0)..2)"},
    // Sparse matrices of M by K.
    {"stored", "1..(M*K+1)/2"},
    {"stored2", "1..(M*K+1)/2"},
};

constexpr Hint kSettings[] = {
    {"axis dim dimension concat_dim split_dim", "a"},
    {"axes", "axes"},
    {"dim0 dim1 start_dim end_dim", "-r..r-1"},
    {"keep_dims descending stable largest unbiased align_corners half_pixel_centers", "false|true"},
    {"alpha beta negative_slope", "1.0|0.5|2.0|0.01"},
    {"other value", "2|3|-2|0.5|-1.5"},
    {"epsilon", "0.00001|0.001|0.25"},
    {"threshold", "20.0|1.0"},
    {"correction approximate", "0|1"},
    {"rounding_mode", "1|2"},
    {"diagonal", "-S[0]..S[-1]"},
    {"p", "2.0|1.0|3.0"},
    {"k", "1..S[-1]"},
    {"perm", "perm(r)"},
    {"multiples", "rep(r,1)..3"},
    {"scale", "1.0|0.5|2.0"},
    {"shift", "0.0|0.5"},
};

constexpr Hint kForms[] = {
    // Elementwise.
    {"Select ms.Select ge.SelectV2 onnx.Where", "bool:S S S|broadcast(S)"},
    {"ge.Select", "bool:S S S"},
    {"MaskedFill", "S bool:S|broadcast(S) []"},
    {"Cast", "dst_type=other"},
    {"ToDtype", "dtype=other"},
    {"TypeAs onnx.CastLike", "S other:[1]"},
    {"ge.Cast", "dst_type=0|1|2|3|4|9|11|12|27"},
    {"onnx.Cast", "to=1|2|3|5|6|7|9|10|11|16"},
    {"ClampScalar ge.ClipByValue onnx.Clip", "S #-1|0 #0|1"},
    {"onnx.BitShift", "direction='LEFT'|'RIGHT'"},
    {"onnx.Mod", "+fmod"},
    {"onnx.IsInf", "+detect_negative +detect_positive"},
    {"onnx.Celu onnx.Elu onnx.LeakyRelu onnx.ThresholdedRelu onnx.HardSigmoid onnx.Selu", "alpha?=0.5|2.0"},
    {"onnx.Gelu", "approximate?='tanh'|'none'"},
    {"onnx.Shrink", "lambd?=0.25|1.0 bias?=0.5"},
    {"onnx.Dropout onnx.Identity", "S"},
    {"ge.Exp ge.Log", "base?=2.0|10.0"},
    {"ge.AddN", "S S S N=3"},
    {"PReLU ge.PRelu", "[N,C,*shape(0..2)] [C]"},
    {"GLU", "put(S,a,S[a]*2) axis=a"},
    {"Swiglu", "put(S,a,S[a]*2) dim=a"},
    {"RotaryPositionEmbedding", "[B,N,L,2*D] [1,1,L,2*D] [1,1,L,2*D]"},
    {"ReluGrad TanhGrad SigmoidGrad SqrtGrad RsqrtGrad SiLUGrad SoftplusGrad FastGeLUGrad LogSoftmaxGrad "
     "SoftmaxBackward "
     "SigmoidCrossEntropyWithLogits",
     "S S"},
    {"GeLUGrad SigmoidCrossEntropyWithLogitsGrad", "S S S"},
    {"DropoutGrad GkDropout", "S S keep_prob=0.1|0.5|0.9|1.0"},
    {"MaximumGrad MinimumGrad", "S S|broadcast(S) S +grad_x +grad_y"},
    {"ScalarAdd ScalarSub ScalarMul ScalarDiv ScalarFloorDiv ScalarMod ScalarPow MakeTuple", "[] []"},
    {"ScalarToTensor", "[] dtype=other"},
    {"TensorToScalar", "[]|[1]"},
    {"TensorToTuple", "[N]"},
    {"TupleGetItem", "[N] index=0..N-1"},
    {"ResolveIndex", "S #10|100"},
    {"FullLike", "S #2"},
    // Optimisers.
    {"Adam", "S S S [1] [1] [1] [1] [1] [1] S +use_nesterov"},
    {"AdamWeightDecay", "S S S [1] [1] [1] [1] [1] S"},
    {"AdamApplyOneWithDecay", "S S S S [1] [1] [1] [1] [1] [1] [1]"},
    {"ApplyMomentum", "S S [1] S [1] +use_nesterov"},
    {"FusedAdam", "[1] [1] [1] [1] [1] [1] S S S S"},
    {"FusedAdamWeightDecay", "[1] [1] [1] [1] [1] [1] S S S S [1]"},
    {"LambApplyOptimizerAssign", "S S S S [1] [1] [1] [1] [1] [1] [1] [1]"},
    {"LambApplyWeightAssign", "[1] [1] [1] S S"},
    // Reductions.
    {"ReduceSum ReduceProd ReduceMax ReduceMin ReduceAll ReduceAny ReduceMean SquareSumV1 SumExt MeanExt Var Std "
     "ReduceStd",
     "S axis=[-1]|[a]|axes|axes +keep_dims"},
    {"CumSum CumProd", "+exclusive +reverse axis=a"},
    {"ClipByNorm", "S [1] axis?=axes"},
    {"L2Normalize", "axis=[a]"},
    {"SoftmaxGradExt", "S S [1] axis=[a] keep_dims=true"},
    {"SoftmaxCrossEntropyWithLogits", "[N,C] [N,C]"},
    {"ge.SoftmaxV2 ge.LogSoftmaxV2", "axes=[a]"},
    {"ge.TopK ge.TopKV2", "k=1..S[a] dim=a"},
    {"TopkExt", "k=1..S[a] axis=a"},
    {"onnx.TopK", "S i64#[1..S[a]] axis=a +largest"},
    {"onnx.Softmax onnx.LogSoftmax onnx.Hardmax", "axis?=a"},
    {"onnx.ArgMax onnx.ArgMin", "axis?=a +keepdims +select_last_index"},
    {"onnx.CumSum", "S i64#a +exclusive +reverse"},
    {"onnx.ReduceL1 onnx.ReduceL2 onnx.ReduceLogSum onnx.ReduceLogSumExp onnx.ReduceMax onnx.ReduceMean onnx.ReduceMin "
     "onnx.ReduceProd onnx.ReduceSum onnx.ReduceSumSquare",
     "S i64#axes? +keepdims"},
    {"onnx.NegativeLogLikelihoodLoss onnx.SoftmaxCrossEntropyLoss",
     "$rest=shape(0..1) [N,C,*rest] i:[N,*rest] [C]? reduction?='none'|'sum'|'mean'"},
    // Products.
    {"MatMul MatMulExt ge.MatMul ge.MatMulV2 onnx.MatMul", "[M,K] [K,N] transpose_x1=null transpose_x2=null"},
    {"MatMul",
     "$x=0|1 $y=0|1 [[M,K],[K,M]][x] [[K,N],[N,K]][y] transpose_a=[false,true][x] transpose_b=[false,true][y]"},
    {"MatMul", "[M,K] [K,N] [N]?"},
    {"ge.MatMul ge.MatMulV2",
     "$x=0|1 $y=0|1 [[M,K],[K,M]][x] [[K,N],[N,K]][y] [N]? transpose_x1=[false,true][x] "
     "transpose_x2=[false,true][y]"},
    {"BatchMatMul MatMulExt onnx.MatMul", "[*batch,M,K] [*batch|broadcast(batch),K,N]"},
    {"BatchMatMul",
     "$x=0|1 $y=0|1 [*batch,*[[M,K],[K,M]][x]] [*batch,*[[K,N],[N,K]][y]] transpose_a=[false,true][x] "
     "transpose_b=[false,true][y]"},
    {"ge.BatchMatMul ge.BatchMatMulV2",
     "$x=0|1 $y=0|1 [*batch,*[[M,K],[K,M]][x]] [*batch,*[[K,N],[N,K]][y]] "
     "adj_x1=[false,true][x] adj_x2=[false,true][y]"},
    {"Dense", "[*batch,K] [N,K] [N]?"},
    {"Addmm", "[M,N]|[N] [M,K] [K,N]"},
    {"Outer", "[M] [N]"},
    {"onnx.Gemm",
     "$x=0|1 $y=0|1 [[M,K],[K,M]][x] [[K,N],[N,K]][y] broadcast([M,N])? transA=x transB=y alpha?=0.5 "
     "beta?=2.0"},
    {"onnx.Einsum", "[B,M,K] [B,K,N] equation='bik,bkj->bij'|'bik,bkj->ji'|'bik,bkj->b'"},
    {"onnx.Det", "$side=1..4 [B,side,side]"},
    // Convolutions.
    {"Conv",
     "[N,C*groups,*plane] [M*groups,C,*window] [M*groups]? strides=step dilations=gap "
     "pads=[*border,*0..border] groups=groups"},
    {"onnx.Conv",
     "[N,C*groups,*plane] [M*groups,C,*window] [M*groups]? strides=step dilations=gap "
     "pads=[*border,*0..border] group=groups"},
    {"onnx.Conv", "image [M,C,*window] strides=step auto_pad='SAME_UPPER'|'SAME_LOWER'|'VALID'"},
    {"ConvTranspose onnx.ConvTranspose",
     "image [C,M,*window] [M]? strides=step dilations=gap pads=[*border,*border] output_padding?=0..step-1"},
    {"Conv2D",
     "[N,*plane,C] [M,*window,C] stride=[1,1,*step] dilation=[1,1,*gap] pad_list=flat(zip(border,border)) "
     "format='NHWC'"},
    {"ms.Conv2D",
     "image [M,C,*window] out_channel=M kernel_size=window stride=step dilation=gap pad_mode='valid'|'same'"},
    {"Conv2DExt Convolution",
     "[N,C*groups,*plane] [M*groups,C,*window] [M*groups]? stride=step padding=border dilation=gap groups=groups"},
    {"Conv2DPadding", "image [M,C,*window] [M]? dilation=gap pad_mode='valid'|'same'"},
    {"ConvTranspose2D", "image [C,M,*window] [M]? stride=step padding=border dilation=gap output_padding?=0..step-1"},
    {"Conv2DTranspose",
     "image [C,M,*window] input_size=[N,M,*spread+2*border] stride=step dilation=gap pad_mode='valid'"},
    {"ge.Conv2D ge.Conv3D",
     "[N,*plane,C] [*window,C,M] [M]? strides=[1,*step,1] dilations=[1,*gap,1] "
     "pads=flat(zip(border,0..border))"},
    {"ge.DepthwiseConv2D", "[N,*plane,C] [*window,C,1|2] strides=[1,*step,1] pads=flat(zip(border,border))"},
    {"ge.Conv2DBackpropInput ge.Conv2DBackpropInputD",
     "[*window,M,C] [N,*plane,C] input_size=[N,*spread,M] "
     "strides=[1,*step,1] dilations=[1,*gap,1] pads=flat(zip(border,border))"},
    {"ge.Conv2DTranspose ge.Conv2DTransposeD",
     "[N,*plane,C] [*window,M,C] [M]? input_size=[N,*spread,M] "
     "strides=[1,*step,1] dilations=[1,*gap,1] pads=flat(zip(border,border))"},
    // Pooling.
    {"nn.MaxPool1d nn.AvgPool1d", "image kernel_size=window[0] stride=step[0] pad_mode='valid'|'same'"},
    {"nn.MaxPool2d nn.MaxPool3d nn.AvgPool2d nn.AvgPool3d",
     "image kernel_size=window stride=step pad_mode='valid'|'same'"},
    {"nn.MaxPool1d",
     "image kernel_size=window[0] stride=step[0] pad_mode='pad' padding=border[0] dilation=gap[0] "
     "+ceil_mode +return_indices"},
    {"nn.MaxPool2d nn.MaxPool3d",
     "image kernel_size=window stride=step pad_mode='pad' padding=border dilation=gap +ceil_mode +return_indices"},
    {"nn.AvgPool1d",
     "image kernel_size=window[0] stride=step[0] pad_mode='pad' padding=border[0] +ceil_mode +count_include_pad"},
    {"nn.AvgPool2d nn.AvgPool3d",
     "image kernel_size=window stride=step pad_mode='pad' padding=border +ceil_mode "
     "+count_include_pad divisor_override?=1|7"},
    {"nn.MaxPool2dExt", "image kernel_size=window stride?=step padding=border +ceil_mode +return_indices"},
    {"nn.AvgPool2dExt AvgPool2D",
     "image kernel_size=window stride=step padding=border +ceil_mode +count_include_pad divisor_override?=1|7"},
    {"nn.LPPool1d", "image norm_type=1|2|3 kernel_size=window[0] stride?=step[0] +ceil_mode"},
    {"nn.LPPool2d", "image norm_type=1|2|3 kernel_size=window stride?=step +ceil_mode"},
    {"MaxPool AvgPool ms.AvgPool", "$n=2 image kernel_size=window strides=step pad_mode='valid'|'same'"},
    {"MaxPool3D AvgPool3D ms.MaxPool3D", "image kernel_size=window strides=step pad_mode='valid'|'same'"},
    {"MaxPool3D", "image kernel_size=window strides=step pad_mode='pad' pad_list=flat(zip(border,border)) +ceil_mode"},
    {"AvgPool3D",
     "image kernel_size=window strides=step pad_mode='pad' pad=flat(zip(border,border)) +ceil_mode "
     "+count_include_pad"},
    {"MaxPoolWithArgmaxV2 MaxPoolWithIndices MaxPoolWithMask",
     "$n=2 image kernel_size=window strides=step pads=border +ceil_mode"},
    {"MaxPool3DWithArgmax", "image ksize=window strides=step pads=border dilation=gap +ceil_mode"},
    {"nn.AdaptiveAvgPool1d nn.AdaptiveMaxPool1d", "[N,C,L*window[0]] output_size=L"},
    {"nn.AdaptiveAvgPool2d nn.AdaptiveAvgPool3d AdaptiveAvgPool2D AdaptiveAvgPool3D AdaptiveMaxPool2D "
     "AdaptiveAvgPool1D "
     "AdaptiveAvgPool2DExt AdaptiveAvgPool3DExt ge.AdaptiveAvgPool2d",
     "image output_size=1..plane+1"},
    {"nn.AdaptiveMaxPool2d nn.AdaptiveMaxPool3d", "image output_size=1..plane +return_indices"},
    {"AdaptiveMaxPool3D", "image i32#1..plane"},
    {"nn.FractionalMaxPool2d nn.FractionalMaxPool3d",
     "[N,C,*plane+window] [N,C,n] kernel_size=window output_size=1..plane +return_indices"},
    {"FractionalMaxPoolWithFixedKsize", "$n=2 [N,C,*plane+window] f32:[N,C,n] ksize=window output_shape=1..plane"},
    {"FractionalMaxPool3DWithFixedKsize", "[N,C,*plane+window] f32:[N,C,n] ksize=window output_shape=1..plane"},
    {"nn.MaxUnpool1d", "image i64:image kernel_size=window[0] stride=step[0]"},
    {"nn.MaxUnpool2d nn.MaxUnpool3d", "image i64:image kernel_size=window stride=step"},
    {"MaxUnpool2D MaxUnpool3D", "image i:image ksize=window strides=step"},
    {"PoolMax PoolMean PoolArgmax", "image first_axis=2 window=window stride=step pad_before=border pad_after=border"},
    {"PoolFind", "image [N,C,*pooled] first_axis=2 window=window stride=step compares=false"},
    {"PoolGather", "image i:[N,C,*rep(n,1)..3] first_axis=2 plane=plane"},
    {"PoolScatter", "image i:image first_axis=2 plane=plane+1 adds=true"},
    {"PoolSpread", "[N,C,*pooled] first_axis=2 window=window stride=step plane=plane"},
    {"PoolMask", "$n=2 [N,C,*plane,16] first_axis=2 window=window stride=step +has_spare_block"},
    {"PoolUnmask",
     "$n=2 uint16:[N,C,prod(window),(prod(pooled)+15)/16+1,16] first_axis=2 window=window stride=step "
     "plane=plane"},
    {"onnx.MaxPool", "image kernel_shape=window strides=step pads?=[*border,*border] dilations?=gap +ceil_mode"},
    {"onnx.AveragePool",
     "image kernel_shape=window strides=step pads?=[*border,*border] +ceil_mode +count_include_pad"},
    {"onnx.LpPool", "image kernel_shape=window strides=step p?=1|2|3"},
    {"onnx.GlobalAveragePool onnx.GlobalMaxPool onnx.GlobalLpPool", "image"},
    {"onnx.MaxUnpool", "image i64:image kernel_shape=window strides=step"},
    {"ge.MaxPool ge.MaxPoolExt2 ge.MaxPoolV2 ge.AvgPool ge.MaxPoolWithArgmax",
     "$n=2 [N,*plane,C] ksize=[1,*window,1] strides=[1,*step,1] padding='VALID'|'SAME'"},
    {"ge.MaxPool3D", "[N,*plane,C] ksize=[1,*window,1] strides=[1,*step,1] padding='VALID'|'SAME'"},
    {"ge.AvgPool3D", "[N,*plane,C] ksize=[1,*window,1] strides=[1,*step,1] pads=flat(zip(border,border))"},
    {"ge.MaxPoolV3 ge.AvgPoolV2",
     "$n=2 image ksize=[1,1,*window] strides=[1,1,*step] pads=flat(zip(border,border)) "
     "padding_mode='CALCULATED'|'SAME'|'VALID'"},
    {"ge.AvgPoolGrad ge.AvgPoolGradD",
     "$n=2 [N,*pooled,C] orig_input_shape=[N,*plane,C] ksize=[1,*window,1] strides=[1,*step,1] padding='VALID'"},
    {"ge.MaxPoolGrad",
     "$n=2 [N,*plane,C] [N,*pooled,C] [N,*pooled,C] ksize=[1,*window,1] strides=[1,*step,1] "
     "padding='VALID'"},
    {"ge.MaxPoolGradGrad",
     "$n=2 [N,*plane,C] [N,*pooled,C] [N,*plane,C] ksize=[1,*window,1] strides=[1,*step,1] "
     "padding='VALID'"},
    {"ge.MaxPoolGradWithArgmax",
     "$n=2 [N,*plane,C] [N,*pooled,C] i:[N,*pooled,C] ksize=[1,*window,1] "
     "strides=[1,*step,1] padding='VALID'"},
    {"ge.MaxPoolGradGradWithArgmax",
     "$n=2 [N,*plane,C] [N,*plane,C] i:[N,*pooled,C] ksize=[1,*window,1] "
     "strides=[1,*step,1] padding='VALID'"},
    {"ge.Pooling", "$n=2 image mode=0|1 window=window stride=step pad=flat(zip(border,border)) ceil_mode=0|1"},
    {"ge.Upsample", "$n=2 image stride_h=1..3 stride_w=1..3"},
    // Resizing.
    {"Resize",
     "axes=[r-1] sizes=[1..2*S[-1]] mode='nearest'|'linear'|'cubic' "
     "coordinate_transformation_mode?='asymmetric'|'align_corners'|'pytorch_half_pixel'"},
    {"ResizeBilinearV2 ResizeNearestNeighbor UpsampleBicubic2D UpsampleBilinear2D UpsampleNearest2D "
     "ge.ResizeBilinearV2 "
     "ge.ResizeBilinearV2D ge.ResizeNearestNeighborV2 ge.ResizeNearestNeighborV2D",
     "$n=2 image size=1..2*plane"},
    {"onnx.Resize",
     "$n=2 image _ _ i64#[N,C,*1..2*plane] mode='nearest'|'linear'|'cubic' "
     "coordinate_transformation_mode?='asymmetric'|'align_corners'|'pytorch_half_pixel'"},
    {"onnx.Upsample", "$opset=9 $n=2 image f32#[1,1,1|2|3,1|2|3] mode='nearest'|'linear'"},
    {"onnx.GridSample", "$n=2 image [N,H,W,2] mode?='linear'|'nearest' padding_mode?='zeros'|'border' +align_corners"},
    // Normalisation.
    {"LayerNorm LayerNormV3 ge.LayerNorm", "S S[a:] S[a:] begin_norm_axis=a begin_params_axis=a"},
    {"nn.LayerNorm", "S S[a:] S[a:] normalized_shape=S[a:] begin_norm_axis=a begin_params_axis=a epsilon?=0.001"},
    {"LayerNormExt nn.LayerNormExt", "S S[a:] S[a:] normalized_shape=S[a:]"},
    {"LayerNormGrad", "$kept=[*S[:a],*rep(len(S[a:]),1)] S S kept kept S[a:] begin_norm_axis=a begin_params_axis=a"},
    {"onnx.LayerNormalization", "S S[a:] S[a:]? axis=a epsilon?=0.001"},
    {"RmsNorm ge.RmsNorm", "S S[a:]"},
    {"AddRmsNorm", "S S S[a:]"},
    {"BatchNorm", "$n=0|2 image f32:[C] f32:[C] f32:[C] f32:[C] is_training=false|true epsilon?=0.001"},
    {"BatchNormGrad", "$n=0|2 image image f32:[C] f32:[C] f32:[C] f32:[C] is_training=false|true"},
    {"BatchNormExt ge.BNInfer onnx.BatchNormalization", "$n=2 image [C] [C] [C] [C]"},
    {"ge.BatchNorm", "$n=2 image f32:[C] f32:[C] f32:[C] f32:[C] is_training=false data_format='NCHW'"},
    {"nn.BatchNorm1d nn.BatchNorm2d nn.BatchNorm3d",
     "image parameter:[C] parameter:[C] parameter:[C] parameter:[C] "
     "num_features=C +use_batch_statistics eps?=0.001 momentum?=0.75"},
    {"nn.InstanceNorm1d nn.InstanceNorm2d nn.InstanceNorm3d", "image f32:[C] f32:[C] num_features=C eps?=0.001"},
    {"onnx.InstanceNormalization", "image [C] [C]"},
    {"nn.GroupNorm", "[N,C*groups,*plane] [C*groups] [C*groups] num_groups=groups num_channels=C*groups eps?=0.001"},
    {"GroupNorm onnx.GroupNormalization", "[N,C*groups,*plane] [C*groups] [C*groups] num_groups=groups"},
    {"onnx.LRN", "$n=2 image size=1|3|5 alpha?=0.5"},
    {"onnx.LpNormalization", "axis=a p=1|2"},
    {"onnx.MeanVarianceNormalization", "axes=some(r)"},
    {"BiasAdd ge.BiasAdd", "$n=0|2 image [C] data_format='NCHW'"},
    {"BiasAddGrad", "$n=0|2 image data_format='NCHW'"},
    {"onnx.RNN", "$h=1..4 [1..3,B,I] [1,h,I] [1,h,h] [1,2*h]? hidden_size=h direction?='reverse'"},
    {"onnx.GRU", "$h=1..4 [1..3,B,I] [1,3*h,I] [1,3*h,h] [1,6*h]? hidden_size=h +linear_before_reset"},
    {"onnx.LSTM", "$h=1..4 [1..3,B,I] [1,4*h,I] [1,4*h,h] [1,8*h]? hidden_size=h direction?='reverse'"},
    // Shapes.
    {"Reshape ms.Reshape ge.Reshape", "S shape=[prod(S)]|[-1,S[-1]]|rev(S) axis=null"},
    {"onnx.Reshape", "S i64#[prod(S)]|[-1,S[-1]]|rev(S)"},
    {"ViewAs", "S rev(S)"},
    {"ExpandAs", "broadcast(S) S"},
    {"BroadcastTo ms.BroadcastTo ge.BroadcastTo ge.BroadcastToD", "broadcast(S) shape=S"},
    {"onnx.Expand", "broadcast(S) i64#S"},
    {"FillV2 ms.FillV2", "[] shape=S"},
    {"ge.Fill", "[] dims=S"},
    {"Zeros Ones", "shape=S dtype=type"},
    {"NewZeros NewOnes", "[1] shape=S"},
    {"onnx.ConstantOfShape", "i64#S"},
    {"Range Arange ge.Range onnx.Range", "#0|1 #N+1 #1|2|3"},
    {"onnx.BlackmanWindow onnx.HammingWindow onnx.HannWindow", "i64#N+1 +periodic"},
    {"onnx.EyeLike", "[M,N] k?=-M..N"},
    {"onnx.Trilu", "[*shape(0..1),M,N] i64#-M..N? +upper"},
    {"ExpandDims ExpandDimsView Unsqueeze ge.ExpandDims", "axis=-r-1..r"},
    {"ge.Unsqueeze", "axes=[0..r]"},
    {"onnx.Unsqueeze", "S i64#[-r-1..r]"},
    {"Squeeze ge.Squeeze", "[*S,1] axis?=[-1]|[r]"},
    {"onnx.Squeeze", "[*S,1] i64#[-1]?"},
    {"onnx.Flatten", "axis?=-r..r"},
    {"onnx.Transpose", "perm?=perm(r)"},
    {"onnx.Tile", "S i64#rep(r,1)..3"},
    {"Concat onnx.Concat", "S put(S,a,L) S? axis=a"},
    {"ge.Concat ge.ConcatD ge.ConcatV2 ge.ConcatV2D", "S put(S,a,L) concat_dim=a N=2"},
    {"Stack", "S S S? axis=-r-1..r"},
    {"ge.Pack", "S S axis=-r-1..r N=2"},
    {"Unstack", "put(S,a,1..4) axis=a"},
    {"ge.Unpack", "$k=1..4 put(S,a,k) axis=a num=k"},
    {"Split", "$k=1..3 put(S,a,S[a]*k) axis=a output_num=k"},
    {"ge.Split ge.SplitD", "$k=1..3 put(S,a,S[a]*k) split_dim=a num_split=k"},
    {"ge.SplitV ge.SplitVD", "put(S,a,S[a]+L) split_dim=a size_splits=[S[a],L] num_split=2"},
    {"onnx.Split", "put(S,a,S[a]+L) i64#[S[a],L] axis=a $results=2"},
    {"SplitWithSize", "put(S,a,S[a]+L) split_size=[S[a],L] dim=a"},
    {"SplitTensor", "split_size=(S[a]+3)/4..S[a] dim=a"},
    {"Chunk", "chunks=1..4"},
    {"Slice ms.Slice", "S begin=first size=last-first"},
    {"ge.Slice ge.SliceD", "offsets=first size=last-first"},
    {"StridedSlice ms.StridedSlice ge.StridedSlice ge.StridedSliceD",
     "S begin=first end=last strides=rep(r,1)..3 begin_mask?=0..1 end_mask?=0..1"},
    {"StridedSlice ms.StridedSlice ge.StridedSlice ge.StridedSliceD",
     "S begin=last-1 end=first-S-1 strides=rep(r,-2)..-1"},
    {"onnx.Slice", "S i64#first i64#last i64#perm(r)? i64#rep(r,1)..3"},
    {"SliceExt", "S dim=a start=first[a] end=last[a] step=1..3"},
    {"Narrow", "S dim=a start=first[a] length=last[a]-first[a]"},
    {"SelectExt", "dim=a index=-S[a]..S[a]-1"},
    {"ReverseV2", "axis=axes"},
    {"Roll", "axis=[a] shift=[-S[a]..S[a]]"},
    {"RepeatInterleaveInt", "repeats=1..3"},
    {"onnx.DepthToSpace", "$k=2..3 [N,C*k*k,H,W] blocksize=k mode?='DCR'|'CRD'"},
    {"onnx.SpaceToDepth", "$k=2..3 [N,C,H*k,W*k] blocksize=k"},
    {"TransData", "[*shape(0..1),M,N] src_format='DefaultFormat' dst_format='FRACTAL_NZ'"},
    {"TransData", "tiled:[M,N,16,16] src_format='FRACTAL_NZ' dst_format='DefaultFormat'"},
    {"ge.TransData", "[M,N] src_format='ND' dst_format='FRACTAL_NZ'"},
    {"ge.TransData", "[N,C,H,W] src_format='NCHW' dst_format='NHWC'|'NC1HWC0'"},
    // Padding.
    {"nn.ConstantPad1d nn.ConstantPad2d nn.ConstantPad3d", "image padding=rep(2*n,0)..3|rep(2*n,-1)..2 value=0|2|0.5"},
    {"nn.ZeroPad2d nn.ReplicationPad1d nn.ReplicationPad2d nn.ReplicationPad3d",
     "image padding=rep(2*n,0)..3|rep(2*n,-1)..2"},
    {"nn.ReflectionPad1d nn.ReflectionPad2d nn.ReflectionPad3d",
     "[*shape(1|2),*plane] padding=flat(rev(zip(0..plane-1,0..plane-1)))"},
    {"ReflectionPad2D ReplicationPad2D", "image paddings=flat(rev(zip(0..plane-1,0..plane-1)))"},
    {"ConstantPadND", "paddings=flat(widths)"},
    {"Pad ge.Pad ge.PadD", "S paddings=widths"},
    {"ge.PadV2", "S #2 paddings=widths"},
    {"ge.PadV3", "S paddings=flat(widths) mode='constant'|'edge'|'reflect' paddings_contiguous=true"},
    {"MirrorPad", "S i64#zip(0..S-1,0..S-1) mode='REFLECT'|'SYMMETRIC'"},
    {"ge.MirrorPad", "S paddings=zip(0..S-1,0..S-1) mode='REFLECT'|'SYMMETRIC'"},
    {"PadV3", "S i64#flat(widths) #2 mode='constant'"},
    {"PadV3", "image i64#flat(rev(zip(0..plane-1,0..plane-1))) mode='reflect'|'edge'|'circular'"},
    {"onnx.Pad", "S i64#rep(2*r,0)..2 mode?='constant'|'reflect'|'edge'|'wrap'"},
    {"PadAkg", "head=rep(r,0)..2 tail=rep(r,0)..15 pad_val?=0|2"},
    {"UnPadAkg", "tail=0..S-1"},
    // Indexing.
    {"Gather ms.Gather ge.GatherV2 ge.GatherV2D onnx.Gather", "S i:shape(1|1|2) axis=a"},
    {"IndexSelect", "S i:[L] axis=a"},
    {"ge.Gather", "S i:[L]"},
    {"GatherD onnx.GatherElements", "S i:put(S,a,L) axis=a"},
    {"ge.GatherElements", "S i:put(S,a,L) dim=a"},
    {"GatherNd ge.GatherNd onnx.GatherND", "S i64:[L,1..r]"},
    {"TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterMul ge.TensorScatterAdd",
     "$k=1..r S i:[L,k] [L,*S[k:]]"},
    {"TensorScatterUpdate ge.TensorScatterUpdate", "$k=1..r $L=1..3 S i:[L,k] [L,*S[k:]]"},
    {"onnx.ScatterND", "$k=1..r $L=1..3 S i64:[L,k] [L,*S[k:]] reduction?='add'|'mul'|'max'|'min'"},
    {"ScatterNd", "$k=1..r i:[L,k] [L,*S[k:]] shape=S"},
    {"Scatter ScatterAddExt", "$part=put(S,a,1..S[a]) S i64:part part axis=a"},
    {"TensorScatterElements onnx.ScatterElements", "$part=put(S,a,1..S[a]) S i:part part axis=a reduction?='add'"},
    {"UnsortedSegmentSum ge.UnsortedSegmentSum", "S i:S[:1] num_segments=L"},
    {"OneHot ge.OneHot", "i:S [] [] depth=L axis=-1..r"},
    {"onnx.OneHot", "i64:S i64#L [2] axis?=-1..r"},
    {"onnx.Compress", "S bool:[S[a]] axis=a"},
    {"onnx.ReverseSequence", "[T,2,*shape(0..1)] i64#[1..T,1..T]"},
    {"nn.Embedding", "i:batch [V,D] vocab_size=V embedding_size=D dtype=type +use_one_hot"},
    {"nn.EmbeddingExt", "i:batch [V,D] num_embeddings=V embedding_dim=D max_norm?=0.5|2.5"},
    {"Embedding", "i:batch [V,D] max_norm?=0.5|2.5"},
    {"EmbeddingDenseBackward", "[*batch,D] i:batch num_weights=V padding_idx?=0..V-1 +scale_grad_by_freq"},
    // Sparse tensors.
    {"COOTensor.abs COOTensor.neg COOTensor.coalesce COOTensor.to_csr COOTensor.to_dense COOTensor.to_tuple",
     "i:[stored,2] [stored] shape=[M,K]"},
    {"COOTensor.astype", "i:[stored,2] [stored] shape=[M,K] dtype=other"},
    {"COOTensor.add COOTensor.sub COOTensor.mul COOTensor.div", "i:[stored,2] [stored] [M,K] shape=[M,K]"},
    {"COOTensor.add COOTensor.sub COOTensorSum", "i64:[stored,2] [stored] i64:[stored2,2] [stored2] shape=[M,K]"},
    {"CSRTensor.abs CSRTensor.neg CSRTensor.to_coo CSRTensor.to_dense CSRTensor.to_tuple",
     "i:[M+1] i:[stored] [stored] shape=[M,K]"},
    {"CSRTensor.astype", "i:[M+1] i:[stored] [stored] shape=[M,K] dtype=other"},
    {"CSRTensor.sum", "i32:[M+1] i32:[stored] [stored] shape=[M,K] axis=1|-1|0"},
    {"CSRTensor.mul CSRTensor.div", "i32:[M+1] i32:[stored] [stored] [M,K]|[1,K] shape=[M,K]"},
    {"CSRTensor.mv", "i32:[M+1] i32:[stored] [stored] [K,1] shape=[M,K]"},
    {"CSRTensor.mm", "i32:[M+1] i32:[stored] [stored] [K,N] shape=[M,K]"},
    {"CSRTensor.add CSRTensor.sub", "i:[M+1] i:[stored] [stored] i:[M+1] i:[stored2] [stored2] shape=[M,K]"},
    {"CSRTensor.mm CSRTensorProduct",
     "i32:[M+1] i32:[stored] [stored] i32:[K+1] i32:[stored2] [stored2] shape=[M,K] other_shape=[K,M]"},
    {"CSRMul CSRDiv", "i32:[M+1] i32:[stored] [stored] [M,K]|[1,K] dense_shape=[M,K]"},
    {"CSRMV", "i32:[M+1] i32:[stored] [stored] [K,1] dense_shape=[M,K]"},
    {"CSRMM", "i32:[M+1] i32:[stored] [stored] [K,N] dense_shape=[M,K]"},
    {"CSRReduceSum", "i32:[M+1] i32:[stored] [stored] dense_shape=[M,K] axis=1"},
    {"CSRGather", "i32:[M+1] i32:[stored] [M,K] dense_shape=[M,K]"},
    {"CSR2COO", "[M+1] nnz=stored"},
    {"COO2CSR", "[stored] height=M"},
};

using Index = std::multimap<std::string_view, std::string_view>;

Index index_of(std::span<const Hint> hints) {
  Index index;
  for (const Hint& hint : hints) {
    for (const std::string_view name : words_of(hint.names)) index.emplace(name, hint.text);
  }
  return index;
}

std::string_view look_up(const Index& index, std::string_view name) {
  const auto found = index.find(name);
  return found == index.end() ? "" : found->second;
}

}  // namespace

std::vector<std::string_view> forms_of(std::string_view op) {
  static const Index kIndex = index_of(kForms);
  std::vector<std::string_view> forms;
  for (auto [form, end] = kIndex.equal_range(op); form != end; ++form) forms.push_back(form->second);
  return forms;
}

bool only_marks_reference(std::string_view op) { return op == "Allow" || op == "AnyOf" || op == "Unspecified"; }

std::string_view variable_hint(std::string_view name) {
  static const Index kIndex = index_of(kVariables);
  return look_up(kIndex, name);
}

std::string_view setting_hint(std::string_view name) {
  static const Index kIndex = index_of(kSettings);
  return look_up(kIndex, name);
}

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(words.back().size() + 1, text.size()));
  }
  return words;
}

}  // namespace msverify::sweeping
