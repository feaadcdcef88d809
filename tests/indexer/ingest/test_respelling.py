import pytest

from indexer.ingest.manifests.respelling import is_convertible, is_respelling


@pytest.mark.parametrize(
    ("original", "saved"),
    [
        ("008", "8"),
        ("1987.10", "1987.1"),
        ("1987.10", "1987,1"),
        ("5.0", "5"),
        ("10,20", "10,2"),
        ("1,250.5", "1250.5"),
        ("1e5", "1.00E+05"),
        ("4006381333931", "4.00638E+12"),
        ("12345678901234567891", "12345678901234500000"),
        ("0.123456789123", "0.123456789"),
        ("$5", "$5.00"),
        ("50%", "50.00%"),
        ("true", "TRUE"),
        ("false", "FALSCH"),
        ("2020-01-02", "1/2/2020"),
        ("2020-01-02", "02.01.20"),
        ("01/02/2020", "1/2/2020"),
        ("2020-01-02 15:30:45", "1/2/2020 3:30 PM"),
        ("09:30", "9:30"),
        ("1-2", "2-Jan"),
        ("MARCH1", "1-Mar"),
    ],
)
def test_spreadsheet_conversion_is_recognized(original, saved):
    assert is_convertible(original)
    assert is_respelling(original, saved)


@pytest.mark.parametrize(
    ("original", "edited"),
    [
        ("8", "008"),
        ("1987.1", "1987.10"),
        ("1987.10", "1987.11"),
        ("19.94", "19.9"),
        ("1.250", "1250"),
        ("1999", "2000"),
        ("$5", "€5"),
        ("$5", "5"),
        ("4006381333931", "4006381333932"),
        ("true", "false"),
        ("2020-01-02", "2020-02-01"),
        ("2020-01-02", "1/3/2020"),
        ("1920-01-02", "1/2/2020"),
        ("1.2.3", "1.3.2"),
        ("10-20", "10/20"),
        ("mark 2", "Mark 2"),
        ("Mario 2", "Maria 2"),
        ("cat", "Cat"),
    ],
)
def test_edit_is_not_a_respelling(original, edited):
    assert not is_respelling(original, edited)
