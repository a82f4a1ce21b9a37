"""Who may use the unix socket."""

import contextlib
import os
import stat

import pytest
from conftest import frame, pb

USER, GROUP, OTHER = 61001, 61002, 61003
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


@contextlib.contextmanager
def acting_as(user, group, groups=()):
    own_group, own_groups = os.getegid(), os.getgroups()
    try:
        os.setgroups(groups)
        os.setegid(group)
        os.seteuid(user)
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_group)
        os.setgroups(own_groups)


def connect_as(daemon, *credentials):
    with acting_as(*credentials):
        return daemon.unix()


@pytest.mark.parametrize(("options", "mode"), [([], 0o660), (["--socket-mode", "0600"], 0o600)])
def test_the_socket_has_its_mode_whatever_the_umask(start_plain, options, mode):
    assert stat.S_IMODE(start_plain(*options, umask=0).path.stat().st_mode) == mode


@needs_root
def test_the_socket_admits_its_group_and_no_other(start_plain):
    daemon = start_plain("--socket-group", str(GROUP))
    assert daemon.path.stat().st_gid == GROUP
    assert connect_as(daemon, USER, OTHER, [GROUP]).sorts()
    with pytest.raises(PermissionError):
        connect_as(daemon, USER, OTHER)


def test_an_allowed_user_or_group_is_served(start_plain):
    assert start_plain("--allow-user", str(os.geteuid())).unix().sorts()
    assert start_plain("--allow-group", str(os.getegid())).unix().sorts()


def test_another_user_is_told_why_and_takes_no_place_and_no_line_of_the_log(start):
    daemon = start("--allow-user", str(USER), "--max-connections", "1")
    log = daemon.log()
    for client in [daemon.unix() for _ in range(20)]:
        client.send(frame(pb.METHOD_INFO))
        message = client.last_words(pb.STATUS_PERMISSION_DENIED)
        assert f"user {os.geteuid()} " in message and "allow-user" in message
    assert "allow-user" in daemon.rankctl("--address", f"unix:{daemon.path}", "info").stderr
    assert daemon.tls().sorts()
    assert daemon.log() == log


@needs_root
def test_users_and_all_their_groups_are_checked(start_plain):
    daemon = start_plain(
        "--socket-mode", "0666", "--allow-user", str(USER), "--allow-group", str(GROUP)
    )
    many = list(range(1000, 3000))
    for allowed in [(USER, OTHER), (OTHER, GROUP), (OTHER, OTHER, [*many, GROUP])]:
        assert connect_as(daemon, *allowed).sorts()
    for denied in [(OTHER, OTHER), (OTHER, OTHER, many), (GROUP, USER, [USER]), (0, 0)]:
        message = connect_as(daemon, *denied).last_words(pb.STATUS_PERMISSION_DENIED)
        assert f"user {denied[0]} " in message
