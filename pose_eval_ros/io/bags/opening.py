"""Opens a command's bag input. The readers are imported only then, so that scoring files does not load them."""

from typing import TYPE_CHECKING

from pose_eval_ros.io.bags.source import BagGroup, BagSource

if TYPE_CHECKING:
    from pose_eval_ros.io.bags.bag import Bag


def open_bag(source: BagSource) -> "Bag":
    if isinstance(source, BagGroup):
        from pose_eval_ros.io.bags.merged import MergedBag

        return MergedBag(source)
    from pose_eval_ros.io.bags.bag import Bag

    return Bag(source)
