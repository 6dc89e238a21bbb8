from allauth.idp.oidc.models import Token as Issued

from apps.oauth.actions import forget_expired_device_logins, forget_unused_clients
from skillnote.celery import every


@every(3600)
def forget_expired() -> None:
    Issued.objects.expired().delete()
    forget_expired_device_logins()
    forget_unused_clients()
