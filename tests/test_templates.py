"""The limits on templates."""

import sys

import pytest

from trimtab import templates
from trimtab.templates import TemplateError


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('{{ repeat 99999999999 "x" }}', "repeat would make"),
        ('{{ nindent 99999999999 "x" }}', "nindent would make"),
        ("{{ until 99999999999 }}", "until would make"),
        ("{{ untilStep 0 -99999999999 -2 }}", "untilStep would make"),
        ("{{ seq 1 2 99999999999 }}", "seq would make"),
        ("{{ randAlpha 99999999999 }}", "randAlpha would make"),
        ('{{ printf "%99999999999d" 1 }}', "printf would make"),
        ('{{ printf "%s %*d" "a" 99999999999 1 }}', "printf would make"),
        ('{{ $a := repeat 999999 "x" }}{{ replace "x" $a $a }}', "replace would make"),
        ('{{ until 9999 | join (repeat 999999 "x") }}', "join would make"),
        ("{{ $a := list 1 }}{{ range 60 }}{{ $a = concat $a $a }}{{ end }}", "concat would make"),
        ('{{ $a := "x" }}{{ range 60 }}{{ $a = print $a $a }}{{ end }}', "a value grew"),
        ('{{ repeat 2000000 "x" }}', "output"),
        ("{{ range 99999999999 }}{{ end }}", "iteration"),
        ('{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}', "depth"),
        pytest.param("x" * (2**20 + 1), "longer than", id="long"),
    ],
)
def test_what_is_too_large_is_refused(source, words):
    with pytest.raises(TemplateError, match=f"^the template t .*{words}"):
        templates.render("t", source, {})


@pytest.mark.parametrize(
    "source",
    [
        "{{ until 900000 | uniq }}",
        "{{ $a := list 1 }}{{ range 60 }}{{ $a = list $a $a }}{{ end }}{{ toJson $a }}",
    ],
)
def test_even_one_slow_call_is_stopped(source, monkeypatch):
    monkeypatch.setattr(templates, "SECONDS", 0.2)
    with pytest.raises(TemplateError, match=r"computed for more than 0\.2 s"):
        templates.render("t", source, {})
    assert sys.getprofile() is None


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('{{ repeat 2 "ab" }} {{ until 2 }} {{ seq 3 }} {{ seq }}{{ untilStep 0 3 0 }}', "abab [0 1] 1 2 3 []"),
        ('{{ printf "%*d %d%%" 3 1 99999999999 }}', "  1 99999999999%"),
        ('{{ join "," (concat (list 1) (list "a")) }} {{ join "," 1 }}', "1,a 1"),
    ],
)
def test_bounded_functions_still_work(source, expected):
    assert templates.render("t", source, {}) == expected
