from django.urls import path

from apps.api.pilots import views

urlpatterns = [
    path("skills/<slug>/pilot", views.PilotView.as_view(), name="Pilot"),
    path("skills/<slug>/pilot/promote", views.PromotePilotView.as_view(), name="PromotePilot"),
    path("skills/<slug>/pilot/stop", views.StopPilotView.as_view(), name="StopPilot"),
]
