"""YOLOv3's detections and loss, for one of its feature maps."""

from collections.abc import Sequence

from headrace.fluid.framework import Variable
from headrace.fluid.layer_helper import LayerHelper

__all__ = ["yolo_box", "yolov3_loss"]


def yolo_box(
    x: Variable,
    img_size: Variable,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> tuple[Variable, Variable]:
    """Boxes `[images, boxes, 4]` in the pixels of `img_size` (height, width), and scores `[images, boxes, classes]`.

    Unlike Fluid, it is right for a map that is not square, where Fluid takes the height for the width too.
    """
    boxes, scores = LayerHelper("yolo_box", name=name).emit(
        "yolo_box",
        {"X": x, "ImgSize": img_size},
        ["Boxes", "Scores"],
        anchors=anchors,
        class_num=class_num,
        conf_thresh=conf_thresh,
        downsample_ratio=downsample_ratio,
        clip_bbox=clip_bbox,
        scale_x_y=scale_x_y,
    )
    return boxes, scores


def yolov3_loss(
    x: Variable,
    gt_box: Variable,
    gt_label: Variable,
    anchors: Sequence[int],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Variable | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Variable:
    """The loss of each image. `gt_box` holds (x, y, width, height) in fractions of the image, padded with zeros.

    Unlike Fluid, it gives the true gradient where objects share a cell and an anchor: Fluid adds their losses, but
    keeps only the last one's gradient. It is right for a map that is not square, where Fluid takes the height for the
    width too. A centre on or just past the edge belongs to the nearest cell, where Fluid reads outside the map.
    """
    return LayerHelper("yolov3_loss", name=name).emit(
        "yolov3_loss",
        {"X": x, "GTBox": gt_box, "GTLabel": gt_label, "GTScore": gt_score},
        ["Loss", "ObjectnessMask", "GTMatchMask"],
        anchors=anchors,
        anchor_mask=anchor_mask,
        class_num=class_num,
        ignore_thresh=ignore_thresh,
        downsample_ratio=downsample_ratio,
        use_label_smooth=use_label_smooth,
        scale_x_y=scale_x_y,
    )[0]
