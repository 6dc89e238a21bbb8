from django.urls import path

from apps.web.pilots import views

urlpatterns = [
    path("skills/<name>/pilot/promote/", views.promote, name="promote_pilot"),
    path("skills/<name>/pilot/stop/", views.stop, name="stop_pilot"),
]
