from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "apps.accounts"

    def ready(self) -> None:
        from allauth.account.signals import password_changed

        from apps.accounts.sign_in import record_password_change

        password_changed.connect(record_password_change)
