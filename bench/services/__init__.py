"""The trial's services: how each is started and used, and what stands in for a compromise."""

from bench.services.gallery import Gallery
from bench.services.jobs import Backup, Report
from bench.services.ledger import Ledger
from bench.services.nginx import Nginx
from bench.services.postgres import Postgres
from bench.services.redis import Redis
from bench.services.service import Service
from bench.services.sshd import Sshd
from bench.services.wiki import Wiki

SERVICES: tuple[type[Service], ...] = (
    Wiki, Gallery, Ledger, Nginx, Redis, Postgres, Sshd, Report, Backup,
)  # fmt: skip
