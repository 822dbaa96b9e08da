import re
from pathlib import Path


def test_the_page_s_commands_run(skcr):
    page = (Path(__file__).parents[2] / "docs/cli.md").read_text(encoding="utf-8")
    lines = (
        "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("\\\n", "").splitlines()
    )
    assert len(lines) > 5
    for line in lines:
        result = skcr(line.removeprefix("skcr "))
        assert result.status == 0, (line, result.err)
