from allauth.account.forms import ResetPasswordForm

from apps.accounts.mail import require_mail
from apps.accounts.selectors import resettable_accounts


class ResetForm(ResetPasswordForm):  # type: ignore[misc]
    def clean_email(self) -> str:
        require_mail()
        email: str = self.cleaned_data["email"]
        self.users = resettable_accounts(email)
        return email
