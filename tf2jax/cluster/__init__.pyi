from .connection import connect as connect
from .connection import disconnect as disconnect
from .server import Server as Server
from .server import start_job as start_job
from .server_defs import ClusterDef as ClusterDef
from .server_defs import JobDef as JobDef
from .server_defs import ServerDef as ServerDef
from .server_defs import as_server_def as as_server_def
