"""The limits on templates."""

import bcrypt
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
        ('{{ $a := "x" }}{{ range 60 }}{{ $a = print $a $a }}{{ end }}', "more than 512 MB of memory"),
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


NOON = '(toDate "2006-01-02T15:04:05Z07:00" "2020-03-04T12:06:07.5+02:00")'


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ('(genCA "a" 1).Cert | trunc 27', "-----BEGIN CERTIFICATE-----"),
        ('(genSignedCert "a" nil (list "b") 1 (genCA "c" 1)).Key | trunc 31', "-----BEGIN RSA PRIVATE KEY-----"),
        ('genSelfSignedCert "a" nil nil 1 | toJson | fromJson | keys | sortAlpha', "[Cert Key]"),
        ('bcrypt "a" | trunc 7', "$2a$10$"),
        ('htpasswd "u" "p" | trunc 9', "u:$2a$10$"),
        ('encryptAES "k" "text" | decryptAES "k"', "text"),
        ('with semver "v1.2.3-a+b" }}{{ list .Major .Minor .Patch .Prerelease .Metadata }}{{ end', "[1 2 3 a b]"),
        ('semver "1.4.3" | (semver "1.2.3").Compare', "-1"),
        ('(semver "1.2.3").LessThan (semver "1.10.0")', "true"),
        ('list (semver "v1.2.3").IncMinor.Original (semver "1.2.3-a").IncPatch | toJson', '["v1.3.0","1.2.3"]'),
        ('list (semverCompare ">= 1.2.x" "1.4.3") (semverCompare "> 1.x" "1.9.9")', "[true false]"),
        ('list (semverCompare "~1.2.x" "1.3.0") (semverCompare "1.x - 2.x" "2.3.0")', "[false true]"),
        ('"é now.A" }} {{ gt now.Unix 1000 }} {{ now.UTC.Format "MST"', "é now.A true UTC"),
        (f"{NOON}", "2020-03-04 12:06:07.5 +0200 +0200"),
        (f'printf "%d %02d %s" {NOON}.Year {NOON}.Month {NOON}.Weekday', "2020 03 Wednesday"),
        (f"({NOON}.AddDate 0 1 30).UTC | toJson", '"2020-05-04T10:06:07.5Z"'),
        (f'({NOON} | dateModify "90m").Sub {NOON}', "1h30m0s"),
        ("duration (add 90 5)", "1m35s"),
        ("round 0.15 1", "0.2"),
        ('toJson (dict "a" (list 1 nil))', '{"a":[1,null]}'),
    ],
)
def test_sprig_gives_what_it_gives_in_go(action, expected):
    assert templates.render("t", "{{ " + action + " }}", {}) == expected


def test_a_password_matches_its_hash():
    assert bcrypt.checkpw(b"hunter2", templates.render("t", '{{ bcrypt "hunter2" }}', {}).encode())


@pytest.mark.parametrize("action", ["(now).tzinfo", "(now).of", '(semver "1.2.3").__class__', "(now)._go"])
def test_nothing_of_pythons_can_be_reached(action):
    with pytest.raises(TemplateError, match="not allowed"):
        templates.render("t", "{{ " + action + " }}", {})
