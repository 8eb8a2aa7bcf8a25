"""`headrace caffe convert_imageset` and `compute_image_mean`."""

import argparse
from dataclasses import fields

from headrace.cli.caffe.flags import AddParser, add_flag, add_switch, add_tool
from headrace.errors import Origin, blame


def add_commands(add_parser: AddParser) -> None:
    example = "-shuffle -resize_height 256 -resize_width 256 images/ train.txt train_lmdb"
    parser = add_tool(add_parser, "convert_imageset", _convert, "make a database from image files", example)
    parser.add_argument("root", metavar="ROOTFOLDER/", help="what goes before each listed path")
    parser.add_argument("list_file", metavar="LISTFILE", help="lines of a path and a label")
    parser.add_argument("database", metavar="DB_NAME", help="a folder that does not exist yet")
    add_backend(parser)
    add_switch(parser, "gray", "store one channel")
    add_switch(parser, "shuffle", "store the images in a random order")
    for side in ("height", "width"):
        add_flag(parser, f"resize_{side}", type=int, default=0, metavar="N", help=f"resize images to this {side}")
    add_switch(parser, "check_size", "fail if the images differ in size")
    add_switch(parser, "encoded", "store image files, and not their pixels")
    add_flag(parser, "encode_type", default="", metavar="TYPE", help="store them in this format, such as png or jpg")

    example = "train_lmdb mean.binaryproto"
    parser = add_tool(add_parser, "compute_image_mean", _mean, "average the images of a database", example)
    parser.add_argument("database", metavar="INPUT_DB")
    parser.add_argument("output", metavar="OUTPUT_FILE", nargs="?", help="without it, only log each channel's mean")
    add_backend(parser)


def add_backend(parser: argparse.ArgumentParser) -> None:
    add_flag(parser, "backend", type=str.lower, choices=("lmdb", "leveldb"), default="lmdb", help="(default: lmdb)")


def _convert(options: argparse.Namespace) -> None:
    from headrace.caffe.data.imageset import Conversion, convert_imageset

    flags = Conversion(**{field.name: getattr(options, field.name) for field in fields(Conversion)})
    with blame(Origin("convert_imageset"), f"{options.database} was not written"):
        convert_imageset(options.root, options.list_file, options.database, flags)


def _mean(options: argparse.Namespace) -> None:
    from headrace.caffe.data.means import compute_image_mean

    with blame(Origin("compute_image_mean"), "no mean was made"):
        compute_image_mean(options.database, options.backend, options.output)
