"""Software events through a real collectd, against what the kernel accounts."""

import itertools
import os

import pytest
from harness import wait_for
from harness.collectd import total
from harness.steal import undisturbed
from pytest import approx

pytestmark = pytest.mark.on("host", "v1", "debian")

PAGES = 20000


def os_only(engine, *blocks):
    return f'Engine "{engine}"\nCollect "os"\n' + "".join(blocks)


def test_page_faults(cgroups, stepped, engine):
    worker = cgroups.start("a", "faults", PAGES).ready()
    cgroups.start("bystander", "touch")
    daemon = stepped(os_only(engine, cgroups.block()))
    mark = daemon.mark()
    worker.step()
    assert total(daemon.since(mark), "a", "os-page_faults") == approx(PAGES, rel=0.01)


@pytest.mark.timed
def test_a_task_that_never_leaves_its_cpu_counts_in_each_interval(
    cgroups, stepped, engine
):
    spinner = cgroups.start("a", "spin", cpu=1)
    daemon = stepped(os_only(engine, cgroups.block()))

    def read_after_a_second():
        """The task's CPU time just before a read, its value, and the time after."""
        goal = spinner.cpu_seconds() + 1
        wait_for(lambda: spinner.cpu_seconds() > goal, "1 s of CPU time")
        before = spinner.cpu_seconds()
        return before, daemon.read()["a", "os-cpus"], spinner.cpu_seconds()

    with undisturbed():
        reads = [read_after_a_second() for _ in range(4)]
    for (earliest, _, latest), (before, cpus, after) in itertools.pairwise(reads):
        assert 0.97 * (before - latest) < cpus < 1.03 * (after - earliest)


def test_nested_and_merged_targets(cgroups, stepped, engine):
    workers = [
        cgroups.start(name, "faults", PAGES * (i + 1)).ready()
        for i, name in enumerate(["p/x", "p/y/deep/er", "q"])
    ]
    daemon = stepped(
        os_only(
            engine,
            cgroups.block("*"),
            cgroups.block("p/*", "p-%{1}"),
            cgroups.block("**", "all"),
            cgroups.block("q", "all"),
            cgroups.block("*", "not-q", f'Ignore "{cgroups.path}/q" "/**/x"'),
        )
    )
    mark = daemon.mark()
    for worker in workers:
        worker.step()
    reads = daemon.since(mark)
    shares = {"p": 3, "q": 3, "p-x": 1, "p-y": 2, "all": 6, "not-q": 3}
    assert reads[-1].targets() == set(shares)
    for target, share in shares.items():
        assert total(reads, target, "os-page_faults") == approx(share * PAGES, rel=0.01)


def test_a_cgroup_is_followed_from_birth_to_removal(cgroups, stepped, engine):
    daemon = stepped(os_only(engine, cgroups.block("**/job", "job")))
    for _ in range(2):  # the second is another cgroup with the same path
        cgroups.make("made/later/job")
        daemon.until(lambda read: "job" in read.targets())
        mark = daemon.mark()
        worker = cgroups.start("made/later/job", "faults", PAGES).ready()
        worker.step()
        worker.end()
        cgroups.remove("made")
        daemon.until(lambda read: not read.targets())
        reads = [read for read in daemon.reads[mark:] if read.targets()]
        assert total(reads, "job", "os-page_faults") == approx(PAGES, rel=0.01)


def test_a_path_longer_than_path_max_counts_toward_its_ancestor(
    cgroups, stepped, engine
):
    worker = cgroups.start("top", "faults", PAGES).ready()
    daemon = stepped(os_only(engine, cgroups.block()))
    cgroups.bury(worker, "top", ["d" * 200] * 40)
    later = stepped(os_only(engine, cgroups.block()))
    marks = {daemon: daemon.mark(), later: later.mark()}
    worker.step()
    for each, mark in marks.items():
        assert total(each.since(mark), "top", "os-page_faults") == approx(
            PAGES, rel=0.01
        )


@pytest.mark.on("guest")
def test_the_root_does_not_count_idle_time(cgroups, collectd, engine):
    spinner = cgroups.start("a", "spin")
    daemon = collectd(os_only(engine, '<Cgroups>\nMatch "/"\n</Cgroups>'))
    reads = daemon.fresh(4)
    cpus = total(reads, "root", "os-cpus") / sum(read.seconds for read in reads)
    assert spinner.poll() is None
    assert os.cpu_count() == 4
    assert 0.5 < cpus < 2.5


@pytest.mark.on("exact", "v1")
def test_formulas_and_names_of_a_users_group(cgroups, stepped, engine, tmp_path):
    """These are perf events, so it needs a kernel that skips no switch."""
    (tmp_path / "groups.json").write_text(
        '{"groups": [{"name": "filed", "events": ["minor-faults"],'
        ' "gauges": {"count": "minor_faults"}}]}'
    )
    worker = cgroups.start("a", "faults", PAGES).ready()
    daemon = stepped(
        f"""
        engine "{engine}"
        COLLECT "mine" "filed"
        GroupFile "{tmp_path}/groups.json"
        <Group "mine">
          Percent "share" "100 * minor / max(page_faults, 0)"
          Event "page-faults"
          Event "PERF_COUNT_SW_PAGE_FAULTS_MIN" "minor"
          Gauge "twice" "2 * minor / seconds"
        </Group>
        {cgroups.block()}"""
    )
    mark = daemon.mark()
    worker.step()
    reads = daemon.since(mark)
    busiest = max(reads, key=lambda read: read["a", "mine-minor"])
    assert busiest["a", "mine-share"] == approx(100, rel=0.01)
    assert total(reads, "a", "mine-twice") == approx(2 * PAGES, rel=0.01)
    assert sum(read["a", "filed-count"] for read in reads) == approx(PAGES, rel=0.01)
    assert daemon.types["mine-page_faults"] == "operations_per_second"
    assert daemon.types["mine-share"] == "percent"
    assert daemon.types["mine-twice"] == "gauge"
    assert "mine-share" not in daemon.fresh()[0].of("a")
