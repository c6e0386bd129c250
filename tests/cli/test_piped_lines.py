"""What `--plain` makes of a file of lines, however it was saved."""


def test_lines_may_end_in_a_lone_carriage_return(cli, server):
    assert cli("--plain", stdin="/note plum\rGo.\r").returncode == 0
    assert len(server.requests) == 1
    assert "plum" in server.requests[0].text


def test_utf_16_is_refused_before_anything_is_sent(cli, server):
    ran = cli("--plain", stdin="Go.\n".encode("utf-16-le").decode())
    assert ran.returncode == 1
    assert "Save it as UTF-8" in ran.stderr
    assert len(server.requests) == 0
