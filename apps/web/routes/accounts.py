from allauth.account import views as account
from django.urls import URLPattern, URLResolver, path

from apps.web.views import welcome

urlpatterns: list[URLPattern | URLResolver] = [
    path("welcome/<code>/", welcome.welcome, name="welcome"),
    path("accounts/login/", account.login, name="account_login"),
    path("accounts/logout/", account.logout, name="account_logout"),
    path("accounts/inactive/", account.account_inactive, name="account_inactive"),
    path("accounts/password/change/", account.password_change, name="account_change_password"),
]
