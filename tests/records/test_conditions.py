import sqlite3

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.errors import InputError
from broker.records.conditions import AllOf, AnyOf, Comparison, Membership, NullTest, Term, parse_conditions
from broker.records.filters import meets, vocabulary_of

VOCABULARY = vocabulary_of(["Ia", "non-Ia", "Ib/c ?", "or (so)"])
BRIGHT, IA = Comparison("mag", "<", 19), Comparison("class", "==", "Ia")


@pytest.mark.parametrize(
    ("where", "tree"),
    [
        ("mag<19", BRIGHT),
        ("19 > mag", BRIGHT),
        ("not mag >= 19", BRIGHT),
        (["mag < 19", "class = 'Ia'"], AllOf((BRIGHT, IA))),
        ("mag < 19 OR class == Ia And mag < 19", AnyOf((BRIGHT, AllOf((IA, BRIGHT))))),
        ("(mag < 19 or class == Ia) and mag < 19", AllOf((AnyOf((BRIGHT, IA)), BRIGHT))),
        ("\N{MINUS SIGN}5 <= mag < 19", AllOf((Comparison("mag", ">=", -5), BRIGHT))),
        ("MAG < 19 && Class == ia", AllOf((BRIGHT, IA))),
        ("(mag < 19) | !(class ≠ Ia)", AnyOf((BRIGHT, IA))),
        ("color =< \N{EN DASH}0.1", Comparison("colour", "<=", -0.1)),
        ("mag not between 17 and 19", AnyOf((Comparison("mag", "<", 17), Comparison("mag", ">", 19)))),
        ("known_type == “SN Ia”", Comparison("known_type", "==", "SN Ia")),
        ("known_type in {\u2018AGN\u2019, `RR*`}", Membership("known_type", ("AGN", "RR*"))),
        ('known_as == "Tycho\u2019s"', Comparison("known_as", "==", "Tycho\u2019s")),
        ("known_as == None", NullTest("known_as")),
        ("status == Skipped", Comparison("status", "==", "skipped")),
        ("p_non-Ia > .5", Comparison("p_non-Ia", ">", 0.5)),
        ("p_Ib/c ? > 0", Comparison("p_Ib/c ?", ">", 0)),
        ("'p_or (so)' > 0", Comparison("p_or (so)", ">", 0)),
        ("known_type == SN Ia", Comparison("known_type", "==", "SN Ia")),
        ("known_as == 'null'", Comparison("known_as", "==", "null")),
        ("known_as != null", NullTest("known_as", True)),
        ("object_id in [007, 9223372036854775807,]", Membership("object_id", ("007", "9223372036854775807"))),
        (["band not in (g", "r)", "mag < 19"], AllOf((Membership("band", ("g", "r"), True), BRIGHT))),
    ],
)
def test_trees(where, tree):
    assert parse_conditions(where, VOCABULARY) == tree


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("p_1a > 0.8", "Did you mean 'p_Ia'"),
        ("reason == bogous", "Did you mean 'bogus'"),
        ("last_mjd > 2460000.5", "that JD is the MJD 60000"),
        ("mag < 19 p_Ia > 0.5", "Is an `and` missing"),
        ("abs(gal_lat) > 10", "no sums, functions"),
        ("p_Ia + novelty > 1", "no sums, functions"),
        ("class == Ia or non-Ia", "list values"),
        ("class is Ia", "== or !="),
        ("p_Ia > 80", "from 0 to 1"),
        ("class in (Ia, SLSN)", "Unknown class"),
        ("class > Ia", "== or !="),
        ("mag < max(1, 2)", "not a number"),
        ("mag < nan", "a value is needed"),
        ("__import__('os')", "no sums, functions"),
        ("mag < 19 or", "a field.* at the end"),
        ("(mag < 19", "closing bracket"),
        ("mag < 19)", "in place of '\\)'"),
        ("class == 'Ia", "a value is needed"),
        ("band in ()", "a value is needed"),
        ("known_as == ''", "is null"),
        ("why is null", "Unknown field"),
        ("", "a field"),
        ([], "at least one"),
        ("(" * 5000 + "mag < 1" + ")" * 5000, "nested more than 16"),
        ("not " * 4000 + "mag < 1", "nested more than 16"),
        (["mag < 1"] * 201, "more than 200 tests"),
        ("object_id in (" + "a," * 10_000 + ")", "longer than 20,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_cause(where, message):
    with pytest.raises(InputError, match=message):
        parse_conditions(where, VOCABULARY)


@given(
    st.lists(
        st.sampled_from(
            [
                *"()[],<>=!'\"“&|1 ",
                " between ",
                " and ",
                "mag",
                "band",
                " or ",
                " not ",
                " in ",
                " is ",
                "null",
            ]
        )
    )
)
def test_any_text_is_parsed_or_refused(pieces):
    try:
        tree = parse_conditions("".join(pieces), VOCABULARY)
    except InputError:
        return
    assert isinstance(tree, Comparison | Membership | NullTest | AllOf | AnyOf)


ROWS = [(x, t) for x in (None, 1, 2, 3) for t in (None, "a", "é")]
TESTS = st.sampled_from(
    [f"x {sign} 2" for sign in ("<", "<=", ">", ">=", "==", "!=")]
    + ["t == 'é'", "t != 'a'", "x in (1, 3)", "t not in ('a', 'long')", "x is null", "t is not null"]
)
TEXTS = st.recursive(
    TESTS,
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner)
        | st.builds("not ({})".format, inner)
        | st.builds("not {}".format, inner)
    ),
    max_leaves=6,
)


@given(TEXTS)
def test_unknown_values_mean_what_they_do_in_sql(text):
    database = sqlite3.connect(":memory:")
    database.execute("create table rows (x, t)")
    database.executemany("insert into rows values (?, ?)", ROWS)
    expected = [row for (row,) in database.execute(f"select rowid - 1 from rows where {text}")]
    database.close()
    columns = {
        "x": np.array([x for x, _ in ROWS], float),
        "t": np.array([(t or "").encode() for _, t in ROWS]),
    }
    tree = parse_conditions(text, {"x": Term(True), "t": Term(False)})
    assert np.flatnonzero(meets(tree, columns.get)).tolist() == expected
