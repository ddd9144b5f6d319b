"""Join the rows of a score sheet to annotated heads, and determine the grades' `label_source`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from equinet.anatomy.scale import Scale
from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.head_annotation import HeadAnnotation, group_by_image
from equinet.annotations.identity import normalize_identifier
from equinet.annotations.sheets.reader import Sheet

_JOIN_COLUMNS = {"animal_id", "head", "individual", "rater"}


def read_score_rows(sheet: Sheet, diagnostics: ImportDiagnostics) -> list[HeadAnnotation]:
    """Return each row of `sheet` as an annotation that has only cells."""
    default_cells = {} if sheet.label_source == "observer" else {"label_source": sheet.label_source}
    score_rows = []
    for row in sheet.iter_rows(diagnostics.issues):
        image_path = row.cells.pop("image", "")
        cells = default_cells | row.user_columns | row.cells
        score_rows.append(HeadAnnotation(image_path, row.source_location, cells=cells))
    return score_rows


def join_scores(
    heads: Sequence[HeadAnnotation],
    score_rows: Sequence[HeadAnnotation],
    scale: Scale,
    diagnostics: ImportDiagnostics,
) -> Iterator[HeadAnnotation]:
    """Yield the outer join of `heads` and `score_rows`, by image and by any shared id column.

    A score row that does not match exactly one head is yielded unchanged.

    Args:
        heads: Annotations with resolved image paths and native column names.
        score_rows: The same, from the score sheet.
        scale: Defines the grade columns.
        diagnostics: Receives notes on images without scores, and on unmatched rows.
    """
    heads_by_image, rows_by_image = group_by_image(heads), group_by_image(score_rows)
    for image_path in heads_by_image | rows_by_image:
        image_heads, image_rows = heads_by_image[image_path], rows_by_image[image_path]
        if not image_rows:
            diagnostics.add_note("These photos have no row of scores", image_heads[0].image_name)
        yield from _join_image_scores(image_heads, image_rows, scale, diagnostics)


def mark_model_grades(
    annotations: Sequence[HeadAnnotation], scale: Scale, diagnostics: ImportDiagnostics
) -> None:
    """Set `label_source` to `model`, in place, on prelabelled grades that have none."""
    for annotation in annotations:
        has_label_source = "label_source" in annotation.cells
        if annotation.is_prelabeled and not has_label_source and _has_grades(annotation, scale):
            annotation.cells["label_source"] = "model"
            diagnostics.add_note(
                "Set `label_source` to `model`, as the tool had the grades from a prediction or a "
                "file; if people gave them, give --label-source observer",
                annotation.image_name,
            )


def _join_image_scores(
    heads: Sequence[HeadAnnotation],
    score_rows: Sequence[HeadAnnotation],
    scale: Scale,
    diagnostics: ImportDiagnostics,
) -> Iterator[HeadAnnotation]:
    keys_by_head = {head: _get_join_keys(head) for head in heads}
    joined_heads = set()
    for row in score_rows:
        row_keys = _get_join_keys(row)
        matches = [head for head in heads if _is_key_match(row_keys, keys_by_head[head])]
        if len(matches) == 1:
            joined_heads.add(matches[0])
            yield _merge_score_row(matches[0], row, scale)
            continue
        # One match per rater is one head, which is joined when the dataset is loaded.
        if len({head.cells.get("rater") for head in matches}) < len(matches):
            diagnostics.add_note(
                "These scores join no head, as their photo has several; give both files an "
                "`animal_id` or `head` to match by",
                row.source_location,
            )
        elif heads and not matches:
            diagnostics.add_note(
                "These scores join no head, as the labels of their photo name another animal, "
                "head or rater",
                row.source_location,
            )
        yield row
    yield from (head for head in heads if head not in joined_heads)


def _has_grades(annotation: HeadAnnotation, scale: Scale) -> bool:
    return not annotation.cells.keys().isdisjoint(scale.item_names)


def _get_join_keys(annotation: HeadAnnotation) -> dict[str, str]:
    return {
        column: normalize_identifier(annotation.cells[column])
        for column in _JOIN_COLUMNS & annotation.cells.keys()
    }


def _is_key_match(row_keys: Mapping[str, str], head_keys: Mapping[str, str]) -> bool:
    return all(row_keys[name] == head_keys[name] for name in row_keys.keys() & head_keys.keys())


def _merge_score_row(head: HeadAnnotation, row: HeadAnnotation, scale: Scale) -> HeadAnnotation:
    """Return a copy of `head` with the cells of `row`.

    Any grade in `row` replaces all grades of `head`, so that no model's grade remains among them.
    """
    if head.source_location == head.image_path:  # An image without an annotation file.
        location = row.source_location
    else:
        location = f"{head.source_location} with {row.source_location}"
    merged = replace(
        head, source_location=location, points=dict(head.points), cells=head.cells | row.cells
    )
    if _has_grades(row, scale):
        grade_columns = {"label_source", "total", "total_max", "note"}
        for item_name in scale.item_names:
            grade_columns |= {item_name, f"{item_name}_conf", f"{item_name}_score"}
        merged.cells = {k: v for k, v in head.cells.items() if k not in grade_columns} | row.cells
        merged.is_prelabeled = False
    elif _has_grades(head, scale):
        # The `label_source` of a row without grades does not apply to the head's grades.
        merged.cells.pop("label_source", None)
        if "label_source" in head.cells:
            merged.cells["label_source"] = head.cells["label_source"]
    return merged
