# Every setting of castlist, at its default. An empty value means the default too.
#
# Pass this file with --config, name it in CASTLIST_CONFIG, or copy it to your configuration folder
# (~/.config/castlist/config.yaml on Linux). A relative path counts from this file's folder.
# Save it as UTF-8, and indent with spaces.
# The environment overrides the file: `learner` is CASTLIST_LEARNER, a list is written with commas, and a
# mapping as JSON.

# --- Folders

# Where faces, names and answers are kept. Default: your data folder (~/.local/share/castlist on Linux).
library:
# Compiled code and prepared networks; safe to delete. Default: your cache folder (~/.cache/castlist on Linux).
cache:

# --- Models (docs/packs.md)

# A folder of model files. Without one, they are downloaded once from huggingface.co.
models:
# A directory of the OCR models for name captions (docs/hints.md). Without one, they are downloaded once text is seen,
# unless models is set or pack is classic.
ocr_models:
# The pack of a new library: sface, classic, or the folder of your own embedder.
# Default: sface, or classic until its models can be downloaded.
# Otherwise a library keeps its pack until `castlist packs switch`.
pack:
# The descriptor of the classic pack: lbp, eigenfaces or rptrees. Default: lbp, which measures best.
descriptor:
# ONNX Runtime's execution providers, in order of preference. A silent fallback to the CPU is an error.
providers: [CPUExecutionProvider]

# --- Learning (docs/openset.md, docs/papers.md)

# openset asks the fewest questions. gp is Kapoor et al., and nullcat is Rim et al.
learner: openset
# How gp picks its questions: uncertainty, or information (slower).
gp_criterion: uncertainty
# The kernel of nullcat: linear or gaussian.
nullcat_kernel: gaussian
# Treat faces seen side by side as different people. Turning this off confuses look-alikes.
constraints: true
# How many of the best questions are published to subscribers at a time.
open_questions: 5
# Your name in `castlist history`. With one, `undo` takes back only your own answers.
client:

# --- Names for free (docs/hints.md)

# Learn from known names in file and folder names, titles and sidecars.
hints: true
# Treat the name of each folder as the name of a person. Unset, the names learned that way stay; false drops them.
folders_are_people:
# Read name captions on screen.
captions: true
# A list of names, read at every start.
cast_file:
# A CSV of source and name, read at every start.
hints_file:
# The encoding of cast lists and hints files, such as utf-16 or cp1252. The default reads UTF-8.
text_encoding: utf-8-sig
# Take the named face regions in photos and their XMP sidecars as answers.
import_regions: true

# --- Indexing (docs/operations.md)

# Processes that read files. 0 means one for each core.
workers: 0
# Patterns of files and folders to leave out, such as ["*.gif", "Screenshots"].
exclude: []
# A new file in a watched folder is read once it has not changed for this long.
quiet_s: 2
# Watched folders are also walked this often, since network drives do not report changes.
rescan_s: 600
# A worker that spends longer than this on one photo or one chunk of a video is restarted.
job_timeout_s: 600
# Live streams that `castlist run` follows, by name, such as {Front door: "rtsp://door.local/main"}.
streams: {}
# Faces from live streams that have no name are erased after this long. 0 keeps them.
stream_expiry_hours: 72
# The snapshots of visits take at most this many megabytes; the oldest are deleted first. 0 takes none.
snapshot_limit_mb: 250

# --- Access (docs/privacy.md)

# The address and port of the page, the HTTP API and the metrics. Port 0 picks a free one.
http_host: 127.0.0.1
http_port: 8750
# Other names that this machine is reached by, such as a container's.
http_allowed_hosts: []
# An address to serve ZeroMQ on over TCP. Default: private ipc sockets, or 127.0.0.1 where there are none.
zmq_host:
# Its two ports. 0 picks a free one.
zmq_requests_port: 0
zmq_events_port: 0
# Encrypt TCP and admit only the keys listed by `castlist keys`. Can be turned off on loopback only.
zmq_curve: true

# --- Many machines (docs/cluster.md)

# The address of a Dask scheduler whose workers read the files.
cluster:
# Folders as this machine sees them, each with the same folder as the workers see it.
cluster_paths: {}
# The files for TLS, which is required beyond loopback.
cluster_tls_ca:
cluster_tls_cert:
cluster_tls_key:

# --- Outputs (docs/home-automation.md)

# An MQTT 5 broker: mqtt://host, or mqtts://host for TLS, with an optional port. Default: no MQTT.
mqtt_url:
mqtt_username:
mqtt_password:
# For mqtts: the CA certificate (default: the system's), and a client certificate with its key.
mqtt_tls_ca:
mqtt_tls_cert:
mqtt_tls_key:
# The start of every MQTT topic. Libraries that share a broker need different prefixes.
mqtt_prefix: castlist
# The events to publish, as names or patterns.
mqtt_topics: ["presence.*", "visit.*"]
# Publish each camera's latest snapshot, and the face of each question.
mqtt_images: false
# Publish questions, and accept answers from every client that the broker lets publish.
mqtt_answers: false
# Announce sensors to Home Assistant, under its discovery prefix.
mqtt_discovery: true
mqtt_discovery_prefix: homeassistant
# URLs that receive events by POST. An item is a URL, or a mapping of url, secret, topics, images and timeout_s.
webhooks: []

# --- Logs, on standard error

# text or json.
log_format: text
# debug, info, warning or error.
log_level: info
