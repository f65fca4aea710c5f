import tomllib

from packaging.specifiers import SpecifierSet

from tabpfn_ext.amlb import environment


def test_the_package_installs_on_every_python_that_the_setup_may_pick(monkeypatch):
    project = tomllib.loads((environment.PACKAGE_PARENT / "pyproject.toml").read_text())["project"]
    with monkeypatch.context() as as_in_amlb:
        as_in_amlb.setattr(environment.shutil, "which", lambda name: name)
        as_in_amlb.setattr(environment.sys, "version_info", (3, 9))
        oldest = environment._base_python().removeprefix("python")
    assert f"{oldest}.0" in SpecifierSet(project["requires-python"])
