"""Reads the type and the labels of figures as they are drawn."""

import re
import zlib

from matplotlib.text import Text
from matplotlib.transforms import Affine2D


def type_sizes(pdf):
    """The points of each font that a PDF's pages select."""
    pages = [zlib.decompressobj().decompress(data) for data in re.findall(rb">>\nstream\n(x.*?)endstream", pdf, re.S)]
    return {float(size) for page in pages for size in re.findall(rb"/F\d+ ([\d.]+) Tf", page)}


def label_faults(figure):
    """The labels that are cut by the figure's edge or that overlap. Slanted ones are compared along their slant."""
    faults, boxes = [], {False: [], True: []}
    for text in figure.findobj(Text):
        if not (text.get_visible() and text.get_text()):
            continue
        box, name, angle = text.get_window_extent().padded(-0.5), text.get_text(), text.get_rotation()
        if not (figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)):
            faults.append(name)
        faults += [(name, other) for other, its in boxes[False] if box.overlaps(its)]
        if angle % 90:
            anchor = text.get_transform().transform(text.get_unitless_position())
            text.set_rotation(0)
            box = text.get_window_extent().translated(*Affine2D().rotate_deg(-angle).transform(anchor) - anchor)
            text.set_rotation(angle)
            faults += [(name, other) for other, its in boxes[True] if box.padded(-0.5).overlaps(its)]
        boxes[bool(angle % 90)].append((name, box))
    return faults
