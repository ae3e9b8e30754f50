import numpy as np
import pytest

from netsim.core.errors import InputError
from netsim.readers.contacts import read_contacts, read_groups


@pytest.fixture
def read(tmp_path):
    def read(text, name="contacts.txt", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_contacts(tmp_path / name, **options)

    return read


def edges(contacts):
    return [
        (t, contacts.nodes[i], contacts.nodes[j], contacts.layers[layer])
        for t, snapshot in zip(contacts.times, contacts, strict=True)
        for i, j, layer in np.argwhere(snapshot)
        if i < j
    ]


@pytest.mark.parametrize(
    "text",
    [
        "0.5 10 2\n1.5 2 10\n7.5 1 2\n",
        "7.5\t1\t2\r\n0.5\t10\t2\r\n",
        "\ufeffBadge log\n\nSource;Target;Time\n10;2;0,5\n1;2;7,5\n",
        "t,caller,callee\n0.5,10,2\n7.5E+00,1,2\n",
        "time,i,j,remarks\n0.5,10,2,hello\n7.5,1,2,\n",
    ],
)
def test_forms_of_one_table_agree(read, text):
    contacts = read(text, width=2)
    assert contacts.nodes == ["1", "2", "10"]
    assert edges(contacts) == [(0, "2", "10", "0"), (6, "1", "2", "0")]
    assert "Dropped 2 bins" in contacts.notes[-1]


def test_bins_can_be_kept_and_do_not_slip_by_rounding(read):
    contacts = read("0 a b\n0.3 a b\n", width=0.1, keep_empty=True)
    assert [snapshot.any() for snapshot in contacts] == [True, False, False, True]
    tenths = "".join(f"1700000000.{k} a b\n" for k in range(10))
    assert len(read(tenths, width=0.1).times) == 10


def test_dates_are_binned_in_seconds(read):
    text = "time,from,to\n2024-03-31 10:05,a,b\n2024-03-31T12:55+02:00,b,c\n2024-03-31 11:00,a,c\n"
    assert [snapshot.sum() // 2 for snapshot in read(text, width=3600)] == [2, 1]


def test_static_layer_tables(read):
    expected = [(0, "a", "b", "work"), (0, "b", "c", "lunch")]
    assert edges(read("source,target,layer\na,b,work\nb,c,lunch\n")) == expected
    assert edges(read("work a b 1\nlunch b c 1\nwork b a 1\n", columns=["layer", "node", "node", "skip"])) == expected


def test_direction_is_kept_on_request(read):
    assert next(iter(read("0 a b\n0 a c\n", directed=True))).sum(axis=(1, 2)).tolist() == [2, 0, 0]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("date,i,j\n45352.5,a,b\n", "--bin is in days"),
        ("0 a a\n0 a b\n", "itself"),
        ("0 ann bob\n1 Ann bob\n", "'Ann' and 'ann'"),
        ("time,source,target,weight\n0,a,b,3\n", "Skipped the columns 'weight'"),
        ("0 a b 0\n1 a b 1\n", "read as time,node,node,layer"),
        ("0 a b\n1 a b\n9 a b\n", "unevenly spaced"),
    ],
)
def test_doubts_are_voiced(read, text, note):
    assert note in " ".join(read(text).notes)


def test_mpx_keeps_lone_actors_and_the_direction_of_layers(read, tmp_path):
    text = "#TYPE multiplex\n-- a comment\n#LAYERS\nlikes,DIRECTED\n"
    text += "#ACTORS\na,G1\nb,G1\nz,G2\n#EDGES\na,b,likes\na,b,work\n"
    contacts = read(text, "net.mpx")
    assert (contacts.nodes, contacts.layers) == (["a", "b", "z"], ["likes", "work"])
    assert np.argwhere(next(iter(contacts))).tolist() == [[0, 1, 0], [0, 1, 1], [1, 0, 1]]
    assert read_groups(tmp_path / "net.mpx") == {"a": "G1", "b": "G1", "z": "G2"}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a b work\nb a work\n", {}, "line 1.*node,node,layer.*--columns"),
        ("7 8 1600000000\n8 9 1600000050\n9 7 1600000070\n", {}, "node,node,time.*--columns"),
        ("1 a b 1\n1 b c 2\n2 a c 1\n", {}, "layer,node,node,skip.*--columns"),
        ("1 7 1600000000\n2 7 1600000050\n", {}, "node,node,time.*--columns"),
        ("time,person,weight\n1,a,2\n", {}, "--columns"),
        ("time,source,target,weight\n0,a,b,1\n0,a,c,0\n", {}, "line 3.*may mean no link"),
        ("a x b x\nb y c y\n", {}, "--columns"),
        ("0 a b x y\n1 a b x y\n", {}, "--columns"),
        ("0 a b\n", {"columns": ["time", "node", "nod"]}, "Did you mean node"),
        ("0 a b\n1 a b\n", {"width": 0}, "above 0"),
        ("0 a b\n1e12 a b\n", {"width": 1, "keep_empty": True}, "limit"),
        ("a b\nb a\n", {"width": 1}, "no times"),
        ("time,i,j\n2024-02-01,a,b\n2024-02-30,a,b\n", {}, "line 3.*not a date"),
        ("#EDGES\na,b\n", {"name": "n.mpx"}, "line 2"),
        ("#TYPE\nmultilayer\n#EDGES\na,x,b,y\n", {"name": "n.mpx"}, "expected multiplex"),
    ],
)
def test_bad_files_name_the_cause(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "t\tclass1\tclass2\tid1\tid2\n5\tx\tx\ta\tb\n6\tx\ty\tb\tc\n"),
        ("a.dat", "5 a b x x\n6 b c x y\n"),
        ("a.csv", "target,source,time\nb,a,5\nc,b,6\n"),
        ("a.txt", "# src dst time\na b 5\nb c 6\n"),
    ],
)
def test_columns_go_by_name_and_classes_are_skipped(read, name, text):
    assert edges(read(text, name, directed=True)) == [(5, "a", "b", "0"), (6, "b", "c", "0")]


def test_a_date_and_a_time_of_day_are_joined(read):
    assert list(read("date,time,i,j\n13/01/1970,00:01,a,b\n").times) == [12 * 86_400 + 60]


@pytest.mark.parametrize("top", ["", "#TYPE multilayer\n"])
def test_mpx_edges_may_name_a_layer_at_each_end(read, top):
    assert edges(read(f"{top}#EDGES\na,x,b,x\nb,y,c,y\n", "n.mpx")) == [(0, "a", "b", "x"), (0, "b", "c", "y")]


@pytest.mark.parametrize(
    "text",
    [
        "Id,Label,Community\n1,Ann,x\n2,Bob,x\n3,Cy,y\n",
        "group,node\nx,1\nx,2\ny,3\n",
        "id,name,team\n1,Ann,x\n2,Bob,x\n3,Cy,y\n",
        "node,label\n1,x\n2,x\n3,y\n",
        "1 x\n2 x\n3 y\n",
    ],
)
def test_groups_go_by_the_header(tmp_path, text):
    (tmp_path / "truth.csv").write_text(text)
    assert read_groups(tmp_path / "truth.csv") == {"1": "x", "2": "x", "3": "y"}


def test_two_columns_that_could_be_the_group_are_a_question(tmp_path):
    (tmp_path / "truth.csv").write_text("id,floor,team\n1,a,x\n2,b,x\n3,b,y\n")
    with pytest.raises(InputError, match="Head them node and group"):
        read_groups(tmp_path / "truth.csv")


def test_real_files_have_their_published_counts(shared):
    aucs = read_contacts(shared / "data/contacts/aucs.mpx")
    assert (aucs.shape, next(iter(aucs)).sum()) == ((1, 61, 61, 5), 2 * 620)
    assert read_contacts(shared / "data/contacts/tij_InVS13.dat", width=180).shape == (108, 92, 92, 1)
