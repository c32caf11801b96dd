"""Only the run's own workers learn its secret or its memory."""

import base64
import random
import re
import shutil
import socket
import ssl
import threading
from contextlib import suppress
from pathlib import Path

import spark_ui
import workload
from clusters import Cluster
from machines import HANG_SECONDS, LOGS, proc_text
from program import Program
from registry import on, on_every_engine, on_spark_only_in_full
from sandbox import WORK

PORT = 7700
ETH_P_ALL, SO_RCVBUFFORCE = 3, 33


def record_launchers_input(cluster: Cluster, record: Path) -> dict[str, str]:
    """Settings that put a wrapper in the launcher's place. The test has no other way to learn the secret."""
    real = shutil.which(cluster.launcher, path=cluster.env["PATH"])
    home = WORK / "wrapper"
    wrapper = home / "bin" / cluster.launcher
    wrapper.parent.mkdir(parents=True)
    settings = {"PATH": f"{wrapper.parent}:{cluster.env['PATH']}"}
    restore = ""
    if cluster.engine == "spark":
        (home / "jars").symlink_to(cluster.home / "jars")
        settings["SPARK_HOME"] = str(home)
        restore = f"export SPARK_HOME={cluster.home}\n"
    wrapper.write_text(f'#!/bin/bash\n{restore}exec {real} "$@" < <(tee {record}-$$)\n')
    wrapper.chmod(0o755)
    return settings


def spellings(ticket: bytes) -> set[bytes]:
    """Pieces of a secret as they could appear. Any 16 bytes of it are too many."""
    raw = bytes.fromhex(ticket.decode())
    pieces = [raw[start : start + 15] for start in range(len(raw) - 14)]
    return {form for piece in pieces for form in (piece, piece.hex().encode(), base64.b64encode(piece))}


@on_every_engine
def secret_is_in_no_command_line_environment_file_or_page(cluster: Cluster) -> None:
    program = Program(cluster, **record_launchers_input(cluster, WORK / "input"))
    program.enter_until_on(*cluster.nodes)
    places: dict[str, bytes] = {}
    with program.in_mid_entry():
        for machine in cluster.machines:
            for pid in machine.pids():
                for part in ("cmdline", "environ"):
                    with suppress(OSError):
                        name = f"the {part} of {proc_text(pid, 'comm').strip()} {pid} on {machine.name}"
                        places[name] = Path(f"/proc/{pid}/{part}").read_bytes()
            places |= read_files(machine.path("/tmp"), machine.path("/var/tmp"), machine.path("/dev/shm"))
        if cluster.engine == "spark":
            places |= spark_ui.every_page(cluster)
    program.end()
    program.finish()
    cluster.wait_until_idle()
    places |= read_files(LOGS)

    recorded = b"".join(read_files(WORK, pattern="input-*").values())
    tickets = set(re.findall(rb"ticket ((?:[0-9a-f]{2}){16,})", recorded))
    assert tickets, "no launcher was given a ticket"
    assert any("cmdline of omr-node" in name for name in places) and str(program.log) in places
    secrets = {form for ticket in tickets for form in spellings(ticket)}
    assert [name for name, content in places.items() if any(form in content for form in secrets)] == []


def read_files(*folders: Path, pattern: str = "**/*") -> dict[str, bytes]:
    files = {}
    for file in (file for folder in folders for file in folder.glob(pattern) if file.is_file()):
        with suppress(FileNotFoundError):
            files[str(file)] = file.read_bytes()
    return files


def tap(link: str) -> bytearray:
    """Collects every packet on a link of the sandbox's switch from now on."""
    packets = bytearray()
    listener = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    listener.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 28)
    listener.bind((link, ETH_P_ALL))

    def collect() -> None:
        while True:
            packets.extend(listener.recv(1 << 17))

    threading.Thread(target=collect, daemon=True).start()
    return packets


@on_spark_only_in_full
def traffic_shows_nothing_of_the_programs_memory(cluster: Cluster) -> None:
    packets = tap(cluster.host.name)
    program = Program(cluster)
    program.enter_until_on(*cluster.nodes)
    program.finish()
    moved = sum(stats["bytes_in"] + stats["bytes_out"] for stats in program.stats())
    assert len(packets) > moved / 2 > 1 << 20, "the tap missed the data"

    # Samples of the input go to the nodes, and the last words of printed lines come back, as text and as memory.
    words = re.findall(r"^(?:sample|printed by row \d+:) (\w{16})$", program.stdout(), re.MULTILINE)
    assert len(words) > workload.ROWS
    seen = bytes(packets)
    assert [word for word in words if word.encode() in seen or bytes.fromhex(word)[::-1] in seen] == []


@on("mpi")
def one_machine_opens_no_port(cluster: Cluster) -> None:
    program = Program(cluster, OMR_HOSTFILE="")
    assert program.enter()["nodes"] == ["localhost"]
    assert cluster.host.pids("omr-worker")
    assert cluster.host.sockets("listening") == cluster.host.sockets("established") == []
    program.finish()


def dial(cluster: Cluster, message: bytes = b"") -> socket.socket:
    connection = socket.create_connection((cluster.host.address, PORT), timeout=HANG_SECONDS)
    with suppress(ConnectionError):
        connection.sendall(message)
    return connection


def dial_without_the_secret(cluster: Cluster, message: bytes) -> socket.socket:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    connection = context.wrap_socket(dial(cluster), do_handshake_on_connect=False)
    with suppress(ConnectionError, ssl.SSLError):
        connection.do_handshake()
        connection.sendall(message)
    return connection


def answer_until_dropped(connection: socket.socket) -> bytes:
    """A connection that stays open makes this time out."""
    answer = b""
    with connection, suppress(ConnectionError, ssl.SSLError):
        while data := connection.recv(1 << 16):
            answer += data
    return answer


@on_spark_only_in_full
def bad_connections_are_dropped_and_do_not_disturb_the_job(cluster: Cluster) -> None:
    noise = random.Random(0).randbytes
    program = Program(cluster, OMR_PORTS=str(PORT))
    program.enter_until_on(*cluster.nodes)
    with program.in_mid_entry():
        workers = [node.pids("omr-worker") for node in cluster.nodes]
        connections = {
            "garbage": dial(cluster, noise(4096)),
            "another protocol": dial(cluster, b"GET / HTTP/1.1\r\n\r\n"),
            "an oversized record": dial(cluster, b"\x16\x03\x03\xff\xff" + noise(1 << 22)),
            "an oversized greeting": dial(cluster, b"\x16\x03\x03\x40\x00\x01\xff\xff\xff" + bytes(0x3FFC)),
            "half a greeting": dial(cluster, b"\x16\x03\x01\x02\x00\x01"),
            "silence after the handshake": dial_without_the_secret(cluster, b""),
            "a wrong secret": dial_without_the_secret(cluster, noise(4096)),
            "a huge length": dial_without_the_secret(cluster, b"\xff" * 4096),
            **{f"silence {number}": dial(cluster) for number in range(20)},
        }
        for name, connection in connections.items():
            # There is room for an alert of TLS or a challenge, but not for a job or for memory.
            assert len(answer_until_dropped(connection)) <= 64, f"{name} got an answer"
        assert [node.pids("omr-worker") for node in cluster.nodes] == workers
    stats = program.end()
    assert stats["retries"] == 0, stats
    program.finish()


@on_spark_only_in_full
def stalled_connections_do_not_keep_a_node_out(cluster: Cluster) -> None:
    program = Program(cluster, OMR_PORTS=str(PORT))
    program.begin()
    program.wait_for("the host's port", lambda: PORT in cluster.host.ports())
    stalled = [dial(cluster) for _ in range(100)]
    program.end()
    program.enter_until_on(*cluster.nodes)
    assert [answer for answer in map(answer_until_dropped, stalled) if len(answer) > 64] == []
    program.finish()
