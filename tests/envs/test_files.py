"""Files as people really save them give the clean file's result, or a message that names the cause."""

from pathlib import Path

import pytest

import rltorch

CSV = """state,action,next_state,probability,reward,terminal
new,use,new,0.75,2.5,false
new,use,worn,0.25,2.5,false
worn,use,scrap,1,1,true
worn,mend,new,1,-1.5,false
"""
MAP = "..G\n.X.\nS..\n"


def load(text, name="file", key="path", encoding="utf-8"):
    Path("input.txt").write_bytes(text.encode(encoding))
    return rltorch.make_mdp({"name": name, key: "input.txt"})


def test_names_carry_through_to_the_results():
    load(CSV)
    result = rltorch.train(env={"name": "file", "path": "input.txt"}, gamma=0.9, steps=20_000, seeds=2, out="run")
    assert result.legal.tolist() == [[True, False], [True, True], [False, False]]
    assert result.optimal[0]["value"] == pytest.approx((2.5 - 0.225 * 1.5) / (1 - 0.675 - 0.225 * 0.9))
    assert rltorch.load("run").policy()("worn") == "mend"
    assert "\nworn,mend," in Path("run/policy.csv").read_text()
    assert rltorch.make_mdp({"name": "file", "path": "input.txt", "start": "worn"}).start.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        CSV.replace("0.75", '"0,75"').replace("0.25", "25%").replace("2.5", "5/2").replace("-1.5", "\N{MINUS SIGN}1.5"),
        CSV.replace("state,action,next_state", "State,ACTION,Next State").replace("true", "TRUE").replace("false", ""),
        "My machine, version 2\n\n" + CSV.replace("\n", "\n,,,,,\n\n"),
        "sep=;\n" + CSV.replace(",", ";").replace("\n", ";;\n"),
        "".join(f"note,{line}\n" for line in CSV.splitlines()),
    ],
)
def test_csv_variants(text):
    assert load(text).fingerprint() == load(CSV).fingerprint()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("0.25", "0.2"), "line 2: In state 'new', action 'use', the probabilities sum to 0.95"),
        (CSV.replace("-1.5", "nan"), "line 5: .* a reward is nan"),
        (CSV.replace("-1.5", "$3"), "line 5: the reward '\\$3' is not a number"),
        (CSV.replace("-1.5", '"1,000"'), "line 5: .* thousands separator"),
        (CSV.replace(",", ";").replace(".", ",").replace("-1,5", "1.000"), "line 5: .* thousands separator"),
        (CSV.replace("-1.5", "-1,5"), "line 5: 7 cells"),
        (CSV.replace("true", "false"), "state 'scrap', which is a dead end"),
        (CSV.replace("true", "WAHR"), "line 4: the terminal 'WAHR'"),
        (CSV.replace("worn,mend", "Worn,mend"), "line 5: .* letter case"),
        (CSV.replace("worn,mend", ",mend"), "line 5: the state '' is empty"),
        (CSV.replace("reward", "pay"), "no column named reward"),
        (CSV.splitlines()[0], "no rows"),
    ],
)
def test_csv_faults(text, message):
    with pytest.raises(rltorch.UserError, match=message):
        load(text)


def test_other_encodings_are_named():
    with pytest.raises(rltorch.UserError, match="not UTF-8"):
        load(CSV, encoding="utf-16")


def test_states_that_are_numbers_keep_them():
    mdp = load("state,action,next_state,probability,reward,terminal\n1,1,0,1,5,0\n0,0,2,1,0,1\n")
    assert (mdp.state_names, mdp.start.tolist()) == (["0", "1", "2"], [0, 1, 0])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff..g\r\n\r\n.#.  \r\ns..",
        ".;.;G\n.;X;.\nS;.;.\n;;\n",
        '".",".","G",\n.,X,.,\nS,.,.,',
        ". . G\n. X .\nS . .",
    ],
)
def test_map_variants(text):
    assert load(text, "gridworld", "map").fingerprint() == load(MAP, "gridworld", "map").fingerprint()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("My maze\n" + MAP, "row 1, column 1: .* title"),
        (MAP.replace("X", "?"), "row 2, column 2: found '\\?'"),
        (".,,G\nS,,.", "row 1, column 2: found an empty cell"),
        (MAP + "..", "row 4, column 3: this row has 2 cells"),
        (MAP.replace("S", "."), "no start"),
        (MAP.replace("G", "."), "no goal"),
        ("S  G", "spaces could be free cells, or only set cells apart"),
        ("S X\nX G", "spaces could be free cells, or only set cells apart"),
        ("S  X\n G\n", "row 2, column 3: this row has 2 cells"),
        ("SHG", "every goal is unreachable"),
        ("GX.\nXXS", "row 2, column 3: every goal is unreachable"),
    ],
)
def test_map_faults(text, message):
    with pytest.raises(rltorch.UserError, match=message):
        load(text, "gridworld", "map")


def test_an_accent_is_one_letter_however_it_was_typed():
    text = CSV.replace("new", "caf\u00e9").replace("caf\u00e9", "cafe\u0301", 1)
    assert load(text).state_names == ["caf\u00e9", "worn", "scrap"]


def test_a_start_that_looks_like_a_number():
    load(CSV.replace("new", "2.5").replace("worn", "1.10"))
    assert rltorch.make_mdp({"name": "file", "path": "input.txt", "start": 1.10}).start.tolist() == [0, 1, 0]
    load(CSV.replace("new", "1.1").replace("worn", "1.10"))
    with pytest.raises(rltorch.UserError, match=r"could be 1\.1 or 1\.10"):
        rltorch.train("env=file", "env.path=input.txt", "env.start=1.10")


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("S    G", "S....G"),
        ("  G\n X \nS  \n", MAP),
        ("  G\r\n   \r\nS% ", "..G\n...\nSX."),
        ("S .\n.XG", "S..\n.XG"),
        ("\n  %%%%% \n  %S G%\n\n  % H %\n  %%%%%  \n ", "XXXXX\nXS.GX\nX.H.X\nXXXXX"),
        ("SFF\nFHG", "S..\n.HG"),
    ],
)
def test_other_legends(text, clean):
    assert load(text, "gridworld", "map").fingerprint() == load(clean, "gridworld", "map").fingerprint()


UNMARKED = "".join(line.rpartition(",")[0] + "\n" for line in CSV.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        UNMARKED,
        UNMARKED.replace("state,action,next_state", "idstatefrom,idaction,idstateto"),
        UNMARKED.replace("\n", ",note\n"),
        CSV.replace("terminal", "Done"),
        CSV.replace("terminal", "terminated"),
        CSV.replace("\n", ",0\n").replace("terminal,0", "terminal,done"),
    ],
)
def test_a_terminal_column_may_be_missing_or_have_another_name(text):
    assert load(text).fingerprint() == load(CSV).fingerprint()


@pytest.mark.parametrize(("reward", "value"), [(0, 1), (3, 4)])
def test_without_that_column_only_a_state_that_pays_nothing_is_an_end(reward, value):
    mdp = load(f"idstatefrom,idaction,idstateto,probability,reward\n0,0,1,1,1\n1,0,1,1,{reward}\n")
    assert bool(mdp.terminated.all()) == (reward == 0)
    assert rltorch.solve(mdp, 0.5).value == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("terminal", "game over"), "column 'game over' looks like one"),
        (UNMARKED.replace("use,worn", "use,worn."), "line 3: .* could end the episode or mean 'worn'"),
        (UNMARKED.replace("use,worn", "use,7.0").replace("worn", "7"), "could end the episode or mean '7'"),
    ],
)
def test_doubtful_ends_are_refused(text, message):
    with pytest.raises(rltorch.UserError, match=message):
        load(text)


def test_a_run_on_a_file_resumes_from_elsewhere(monkeypatch, capsys):
    load(CSV)
    rltorch.train("env=file", "env.path=input.txt", steps=10, seeds=1, backend="eager", out="run", progress=True)
    assert " on input.txt" in capsys.readouterr().out.splitlines()[0]
    monkeypatch.chdir("run")
    assert rltorch.train(resume=".", steps=20).steps == 20
