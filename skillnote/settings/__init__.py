# ruff: noqa: F403
from skillnote.settings.agents import *
from skillnote.settings.base import *
from skillnote.settings.insight import *
from skillnote.settings.mail import *
from skillnote.settings.models import *
from skillnote.settings.outbound import *
from skillnote.settings.sign_in import *
