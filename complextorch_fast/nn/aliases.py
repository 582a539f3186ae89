"""Other names of layers: those of Smith's paper, and the second names that complextorch has."""

from complextorch_fast.nn import activation, conv, dropout, linear, masking, pooling, softmax

CVLinear = linear.Linear
CVConv1d = conv.Conv1d
CVConv2d = conv.Conv2d
CVConv3d = conv.Conv3d
# The paper prints these without the "s".
CVConvTranspose1d = CVConvTranpose1d = conv.ConvTranspose1d
CVConvTranspose2d = CVConvTranpose2d = conv.ConvTranspose2d
CVConvTranspose3d = CVConvTranpose3d = conv.ConvTranspose3d
CVAdaptiveAvgPool1d = CVAdaptiveAvgPooling1d = pooling.AdaptiveAvgPool1d
CVAdaptiveAvgPool2d = CVAdaptiveAvgPooling2d = pooling.AdaptiveAvgPool2d
CVAdaptiveAvgPool3d = CVAdaptiveAvgPooling3d = pooling.AdaptiveAvgPool3d
CVDropout = dropout.Dropout
PhaseSoftmax = softmax.PhaseSoftMax
MagSoftmax = softmax.MagSoftMax
PhaseSigmoid = masking.ComplexRatioMask
CVSplitReLU = activation.CReLU
CTanh = activation.CVSplitTanh
CSigmoid = activation.CVSplitSigmoid
CELU = activation.CVSplitELU
CCELU = activation.CVSplitCELU
CGELU = activation.CVSplitGELU
CVCardioid = activation.CVCardiod
