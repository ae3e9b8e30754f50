import numpy as np
import pytest

from netsim.core.errors import InputError
from netsim.readers.epanet import read_epanet
from netsim.readers.topology import read_topology

pytest.importorskip("epyt")

# Twin pipes feed junction 1, and pipe 2 is drawn against its flow. Demands are 1 and 3 times the base, an hour each.
NETWORK = """\
[JUNCTIONS]
;id elevation demand pattern
1 0 10 day
2 0 4 day
[RESERVOIRS]
Étang 100
[PIPES]
1 Étang 1 100 300 100
twin Étang 1 100 300 100
2 2 1 100 300 100
[PATTERNS]
day 1 3
[TIMES]
Duration 2:00
[OPTIONS]
Units LPS
[COORDINATES]
1 5 6
[END]
"""


@pytest.mark.parametrize("units", ["LPS", "GPM", "CMH"])
def test_flows_and_demands_are_in_the_units_of_the_file(write, units):
    water = read_epanet(write("\ufeff" + NETWORK.replace("LPS", units).replace("\n", "\r\n"), "réseau 网.inp"))
    assert (water.nodes, water.kinds) == (("1", "2", "Étang"), ("junction", "junction", "reservoir"))
    assert water.links == (("1", "Étang", "1"), ("twin", "Étang", "1"), ("2", "2", "1"))
    assert (water.flow_units, water.warnings) == (units, ())
    flows = [water.flow_series[0], water.flow_mean, water.flow_std]
    np.testing.assert_allclose(flows, [[7, 7, -4], [14, 14, -8], [7, 7, 4]], rtol=1e-3)
    demands = [water.demand_series[0], water.demand_mean]
    np.testing.assert_allclose(demands, [[10, 4, -14], [20, 8, -28]], rtol=1e-3)


def test_a_single_instant_has_no_spread(write):
    water = read_epanet(write(NETWORK.replace("2:00", "0"), "a.inp"))
    np.testing.assert_allclose([water.flow_mean, water.flow_std], [[7, 7, -4], [0, 0, 0]], rtol=1e-6)


def test_the_current_folder_is_left_alone(write, tmp_path, monkeypatch):
    path = write(NETWORK, "a.inp")
    monkeypatch.chdir(tmp_path)
    before = tmp_path.stat().st_mtime_ns
    read_epanet(path)
    assert (list(tmp_path.iterdir()), tmp_path.stat().st_mtime_ns) == ([path], before)


def test_the_topology_needs_no_solution(write):
    path = write(NETWORK.replace("[RESERVOIRS]\n", ""), "dry.inp")
    graph = read_topology(path)
    assert (graph.number_of_edges("Étang", "1"), graph.nodes["1"]["pos"]) == (2, (5, 6))
    with pytest.raises(InputError, match=r"dry\.inp: EPANET cannot solve.*no tanks or reservoirs"):
        read_epanet(path)


def test_warnings_are_passed_on_once(write, capfd):
    water = read_epanet(write(NETWORK.replace("2 0 4", "2 500 4"), "a.inp"))
    assert len(water.warnings) == 1 and "Negative pressures" in water.warnings[0]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NETWORK.replace("2 2 1", "2 9 1"), "undefined node 9"),
        (NETWORK.replace("2 0 4", "2 0 4,5"), "4,5"),
        (NETWORK.replace("twin", "2"), "duplicate ID label 2"),
        ("*NODE\n1, 0.0, 0.0\n", "no nodes or no links"),
        ("", "saved whole"),
        (NETWORK.replace("2:00", "1:00:00:00"), "1:00:00:00"),
    ],
)
def test_faults_are_named(write, text, message):
    with pytest.raises(InputError, match=f"a.inp: .*{message}"):
        read_epanet(write(text, "a.inp"))


@pytest.mark.parametrize(
    "text",
    [
        NETWORK.replace("Units LPS\n", ""),
        NETWORK.encode("cp1252"),
        NETWORK.replace("Units LPS", "Units LPS\nPattern absent"),
        NETWORK.replace("300 100\n", "300 100 Open\n"),
    ],
)
def test_what_epanet_opens_is_read(write, text):
    water = read_epanet(write(text, "a.inp"))
    assert water.nodes[-1] == "Étang"
    np.testing.assert_allclose(water.flow_series[0], [7, 7, -4], rtol=1e-3)


def test_leaks_count_as_demand(write):
    water = read_epanet(write(NETWORK.replace("[END]", "[LEAKAGE]\n2 50 0\n[END]"), "a.inp"))
    assert water.flow_series[0, :2].sum() > 14.5
    np.testing.assert_allclose(water.demand_series[0, :2].sum(), water.flow_series[0, :2].sum(), rtol=1e-3)


def test_a_file_that_the_model_names_is_not_written(write, tmp_path):
    kept = write("mine", "kept.txt")
    read_epanet(write(NETWORK.replace("Units LPS", f"Units LPS\nHydraulics SAVE {kept}"), "a.inp"))
    assert kept.read_text() == "mine"


@pytest.mark.parametrize(("name", "counts"), [("Net1", (11, 9, 13, 7)), ("Net3", (97, 92, 119, 72))])
def test_real_networks_balance(shared, name, counts):
    water = read_epanet(shared / f"data/flow/{name}.inp")
    both = set(water.nodes) & {link.id for link in water.links}
    assert (len(water.nodes), water.kinds.count("junction"), len(water.links), len(both)) == counts
    assert water.flow_units == "GPM"
    inflow = np.array([[(link.end == node) - (link.start == node) for link in water.links] for node in water.nodes])
    np.testing.assert_allclose(inflow @ water.flow_mean, water.demand_mean, atol=0.01)
    if name == "Net3":
        assert (water.flow_series[0] < 0).sum() == 32
        assert len(water.links) - np.linalg.matrix_rank(inflow) == 23
