"""Self-signed TLS certificates."""

import subprocess

from tests.support.programs import require_program


def create_certificate(output_directory, subject_alt_name="IP:127.0.0.1"):
    """Write a certificate that is also its CA. Return the paths of the certificate and of its key."""
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    names = ["-subj", f"/CN={output_directory.name}", "-addext", f"subjectAltName={subject_alt_name}"]
    arguments = [require_program("openssl"), *command.split(), *names]
    subprocess.run(arguments, cwd=output_directory, check=True, capture_output=True)
    return output_directory / "cert.pem", output_directory / "key.pem"


def create_cluster_certificate(output_directory):
    """Like `create_certificate`, with the command in docs/cluster.md: an Ed25519 key and no host name."""
    command = "req -x509 -newkey ed25519 -nodes -subj /CN=castlist -keyout key.pem -out cert.pem"
    subprocess.run(
        [require_program("openssl"), *command.split()], cwd=output_directory, check=True, capture_output=True
    )
    return output_directory / "cert.pem", output_directory / "key.pem"
