"""Clipping each parameter's gradient by itself."""

from collections.abc import Collection

from blobgraph.compat.legacy.modeling.net_modifier import ByBlob, NetModifier
from blobgraph.errors import did_you_mean, require
from blobgraph.graph.net import Net
from blobgraph.graph.reference import BlobName, BlobReference, GradientSlice, distinct_names

__all__ = ["GradientClipping"]


class GradientClipping(NetModifier):
    """Clips the gradients in `grad_map` in place, "by_norm" or "by_value", ahead of an optimizer.

    The largest norm is `clip_threshold`, or with `use_parameter_norm` that times the parameter's.
    `compute_norm_ratio` adds the blob `<parameter>_norm_ratio`. Sparse gradients stay as they are.
    """

    L1_NORM, L2_NORM, BY_NORM, BY_VALUE = "l1_norm", "l2_norm", "by_norm", "by_value"

    def __init__(
        self,
        grad_clip_method: str,
        clip_norm_type: str = "l2_norm",
        clip_threshold: float = 0.1,
        use_parameter_norm: bool = False,
        compute_norm_ratio: bool = False,
        clip_max: float = 1,
        clip_min: float = -1,
        blobs_to_include: Collection[BlobName] | None = None,
        blobs_to_exclude: Collection[BlobName] | None = None,
    ) -> None:
        require(
            grad_clip_method in (self.BY_NORM, self.BY_VALUE),
            f'The method is "by_norm" or "by_value", not {grad_clip_method!r}.',
        )
        require(
            clip_norm_type in (self.L1_NORM, self.L2_NORM, None),
            f'The norm is "l1_norm" or "l2_norm", not {clip_norm_type!r}.',
        )
        require(
            grad_clip_method == self.BY_NORM or not use_parameter_norm,
            'use_parameter_norm has no effect with "by_value". Leave it out, or clip "by_norm".',
        )
        require(
            use_parameter_norm or not compute_norm_ratio,
            "compute_norm_ratio has no effect without use_parameter_norm=True.",
        )
        self.grad_clip_method, self.clip_norm_type = grad_clip_method, clip_norm_type
        self.clip_threshold, self.clip_max, self.clip_min = map(
            float, (clip_threshold, clip_max, clip_min)
        )
        self.use_parameter_norm, self.compute_norm_ratio = use_parameter_norm, compute_norm_ratio
        self.blobs_to_include, self.blobs_to_exclude = blobs_to_include, blobs_to_exclude

    def modify_net(
        self,
        net: Net,
        init_net: Net | None = None,
        grad_map: ByBlob = None,
        blob_to_device: ByBlob = None,
        modify_output_record: bool = False,
    ) -> None:
        require(grad_map is not None, "GradientClipping needs the grad_map.")
        gradients = {str(param): gradient for param, gradient in (grad_map or {}).items()}
        chosen = gradients if self.blobs_to_include is None else self.blobs_to_include
        spared = distinct_names(self.blobs_to_exclude)
        for name in spared:
            require(
                name in gradients or net.UsesBlob(name),
                f'The net has no blob "{name}" to exclude.{did_you_mean(name, gradients)}',
            )
        for name in distinct_names(chosen):
            require(name in gradients, f'"{name}" has no gradient.{did_you_mean(name, gradients)}')
            if name in spared or isinstance(gradients[name], GradientSlice):
                continue
            gradient = BlobReference(gradients[name])
            if self.grad_clip_method == self.BY_VALUE:
                net.Clip(gradient, gradient, min=self.clip_min, max=self.clip_max)
            else:
                self._clip_norm(net, BlobReference(name), gradient)

    def _clip_norm(self, net: Net, param: BlobReference, gradient: BlobReference) -> None:
        norms = [self._norm(net, gradient)]
        if self.use_parameter_norm:
            norms.append(self._norm(net, param))
            if self.compute_norm_ratio:
                net.Div(norms, net.NextBlob(f"{param}_norm_ratio"))
        net.ClipTensorByScaling([gradient, *norms], gradient, threshold=self.clip_threshold)

    def _norm(self, net: Net, blob: BlobReference) -> BlobReference:
        p = 1 if self.clip_norm_type == self.L1_NORM else 2
        power: BlobReference = net.LpNorm(blob, net.NextBlob(f"{blob}_l{p}_norm"), p=p)
        return power if p == 1 else net.Pow(power, exponent=0.5)
