"""Options that several commands share."""

import argparse
from pathlib import Path
from typing import Any


def add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="folder for the results"
    )
    add_run_options(parser)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("running").add_argument
    add("--no-report", action="store_true", help="do not write HTML reports")
    add("--overwrite", action="store_true", help="replace earlier results")
    add("--threads", type=int, metavar="N", help="default: the cores that this job may use")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="cuda is untried on a real GPU")
    add("--quiet", action="store_true", help="print only warnings and errors")


def add_subject_options(parser: argparse.ArgumentParser) -> None:
    """The images of one subject, and the files that belong to them."""
    parser.add_argument("images", nargs="+", metavar="IMAGE", help="file or DICOM folder")
    add = parser.add_argument_group("about the subject").add_argument
    add("--mask", metavar="FILE", help="voxels to segment, or 'nonzero' (default: the brain)")
    add("--exclude", metavar="FILE", help="lesions: left out of the fit and labelled 4")
    add("--init", metavar="LABELS", help="starting labels")
    add("--priors", nargs=3, metavar=("CSF", "GM", "WM"), help="probability maps on the same grid")
    add("--series", type=series, metavar="N[,N]", help="which DICOM series to use")


def add_method_options(parser: argparse.ArgumentParser) -> None:
    """The method and its parameters."""
    add = parser.add_argument_group("method").add_argument
    add("--method", metavar="NAME", help="see 'voxmix methods' (default: partial-volume)")
    add("--set", type=setting, action="append", metavar="NAME=VALUE", help="set a parameter")
    add_model_options(parser)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Choices that hold for any method."""
    add = parser.add_argument_group("model").add_argument
    add("--as-published", action="store_true", help="use the paper's own form of the method")
    add("--contrast", metavar="t1,t2,...", help="what each image is (default: found from the data)")
    add("--classes", type=classes, metavar="K|auto", help="generic mode: K classes, any image")
    add("--no-bias", action="store_true", help="do not estimate a bias field")
    add("--seed", type=int, default=0, metavar="N", help="for methods that draw random numbers")


def segment_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Keywords for `voxmix.segment`, from whichever of these options a command has."""
    given = vars(arguments)
    names = ("mask", "exclude", "init", "priors", "series", "method", "as_published", "contrast")
    keywords = {
        name: given[name]
        for name in (*names, "classes", "seed", "threads", "device")
        if name in given
    }
    if "set" in given:
        keywords["parameters"] = dict(given["set"] or ())
    if "no_bias" in given:
        keywords["bias"] = not given["no_bias"]
    return keywords


# argparse names these converters in its messages: "invalid series value".
def series(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def classes(text: str) -> int | str:
    return "auto" if text.lower() == "auto" else int(text)


def setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    return name.strip(), value
