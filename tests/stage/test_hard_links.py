"""No call of Node's by which npm changes a file in place reaches the other name of a hard link."""

import os
import subprocess

import pytest

from safeinstall.managers.npm.locate import JS_DIR

CALLS = {
    "appendFile": "'x'",
    "chmod": "0o700",
    "chown": "-1, -1",
    "lchown": "-1, -1",
    "lutimes": "0, 0",
    "open": "'r+'",
    "truncate": "1",
    "utimes": "0, 0",
    "writeFile": "'x'",
}
FORMS = {"sync": "fs.{}Sync({})", "promise": "fs.promises.{}({})", "callback": "fs.{}({}, () => {{}})"}


@pytest.mark.parametrize("is_guarded", [True, False])
def test_a_file_is_copied_before_it_is_changed(tmp_path, is_guarded):
    lines = {"copy": "fs.copyFileSync('source', 'copy')", "stream": "fs.createWriteStream('stream').end('x')"}
    for form, pattern in FORMS.items():
        for call, arguments in CALLS.items():
            lines[f"{call}-{form}"] = pattern.format(call, f"'{call}-{form}', {arguments}")
    lines["bin"] = "fs.symlinkSync('bin', 'link'); fs.chmodSync('link', 0o700)"
    (tmp_path / "source").write_text("other")
    for name in lines:
        (tmp_path / f"{name}.real").write_text("the user's")
        os.link(tmp_path / f"{name}.real", tmp_path / name)

    guard = ["--require", f"{JS_DIR}/sandbox/hard-links.js"] if is_guarded else []
    subprocess.run(["node", *guard, "-e", ";".join(lines.values())], cwd=tmp_path, check=True)

    shared = [name for name in lines if (tmp_path / name).samefile(tmp_path / f"{name}.real")]
    real = {(path.read_text(), path.stat().st_mode, path.stat().st_mtime > 0) for path in tmp_path.glob("*.real")}
    assert (shared == [], len(real) == 1) == (is_guarded, is_guarded)
    assert (tmp_path / "appendFile-promise").read_text() == "the user'sx"
