from django.contrib import admin
from django.urls import reverse

from apps.core.selectors import position
from tests.cast import Caller, stored_rows


def test_admin_site_is_for_admins_and_changes_nothing(world):
    addresses = [reverse("admin:index")]
    for model in admin.site._registry:
        name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        addresses.append(reverse(f"{name}_changelist"))
        if row := model.objects.first():
            addresses.append(reverse(f"{name}_change", args=[row.pk]))
        browser = world.team.admin.browser
        before = stored_rows(), position()
        forms = [reverse(f"{name}_{verb}", args=[row.pk]) for verb in ("change", "delete") if row]
        for form in (reverse(f"{name}_add"), *forms):
            assert browser.form(form, {"post": "yes"}).status_code == 403
        assert (stored_rows(), position()) == before
    for address in addresses:
        assert world.team.admin.browser.get(address).status_code == 200, address
        for caller in (world.team.owner.browser, world.team.admin, Caller()):
            assert caller.get(address)["Location"].startswith("/admin/login/"), address
    assert Caller().get("/admin/login/")["Location"].startswith("/accounts/login/")
