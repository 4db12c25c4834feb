import sys

import pytest

PROVE = "import sys; from safeinstall.demo.replay import prove_gate; sys.exit(prove_gate(sys.argv[1]))"


@pytest.mark.every_npm
def test_the_demo_passes_an_install_and_blocks_the_replay(world):
    result = world.run(sys.executable, "-m", "safeinstall.demo")
    assert result.code == 0, result
    assert "npm install -g demo-stowaway" in result.stderr


def test_the_gate_is_proved(world):
    result = world.run(sys.executable, "-c", PROVE, world.backend)
    assert result.code == 0, result


@pytest.mark.local
def test_a_backend_that_cannot_start_is_not_proved(world):
    result = world.run(sys.executable, "-c", PROVE, "docker", env={"DOCKER_HOST": f"unix://{world.tmp}/none"})
    assert "An honest install exited 69" in result.stderr
