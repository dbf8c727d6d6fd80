import pytest

from demur.errors import InputError
from tests.io.tables import contents

HEAD = "% note\n@relation r\n@attribute 'a b' numeric\n@attribute y {no,yes}\n@data\n"


@pytest.mark.parametrize(
    "saved",
    [
        HEAD + "0.75,yes\n",
        HEAD + "0.75,yes,\n",
        HEAD + "0.75\tyes\n",
        HEAD + "0.75 , 'yes' % it's so\n\n% more\n",
        HEAD + "0.75,yes, {5}\n",
        HEAD + "{0 0.75,1 yes}\n",
        HEAD.replace("numeric", "INTEGER") + "0.75,yes\n",
        "@RELATION r\n@attribute\t'a b'\treal [0, 1]\n@attribute y{ no, yes}\n@DATA\n0.75,yes",
    ],
)
def test_ways_of_saving(save, saved):
    assert contents(save(saved, "data")) == (["a b", "y"], [["0.75", "yes"]])


def test_missing_infinite_and_omitted_values(save):
    rows = contents(save(HEAD + "?,no\n,no\ninf,?\n{}\n"))[1]
    assert rows == [[None, "no"], [None, "no"], ["inf", None], ["0", "no"]]


def test_dates_and_strings(save):
    head = '@relation r\n@attribute t date "yyyy-MM-dd HH:mm"\n@attribute s string\n@data\n'
    rows = r""""2024-01-02 10:00",'C:\dir'""" + "\n" + r"?,'it\'s 5\%,\n{ok}'"
    expected = [["2024-01-02 10:00", r"C:\dir"], [None, "it's 5%,\n{ok}"]]
    assert contents(save(head + rows))[1] == expected


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (HEAD + "1,maybe", "line 6 has 'maybe', which is not a value of 'y'"),
        (HEAD + "1,100%", "line 6 has '100', which is not"),
        (HEAD + "x,no", "line 6 has 'x' for the numeric 'a b'"),
        (HEAD + "1", "line 6 has 1 value where the table has 2"),
        (HEAD + "1,'no", "line 6 opens a quote"),
        (HEAD + "{2 1}", "line 6 has the index '2'"),
        (HEAD + "{0}", "line 6 is not made of pairs"),
        (HEAD.replace("numeric", "relational"), "line 3 gives 'a b' the type 'relational'"),
        (HEAD.replace("@data\n", ""), "no @data line"),
    ],
)
def test_refusals(save, saved, message):
    with pytest.raises(InputError, match=message):
        contents(save(saved))
