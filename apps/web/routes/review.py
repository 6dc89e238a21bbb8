from django.urls import URLPattern, URLResolver, path

from apps.web.views import review

urlpatterns: list[URLPattern | URLResolver] = [
    path("review/", review.queue, name="queue"),
    path("review/<uuid:change_id>/", review.change, name="change"),
    path("review/<uuid:change_id>/approve/", review.approve, name="approve"),
    path("review/<uuid:change_id>/reject/", review.reject, name="reject"),
    path("review/<uuid:change_id>/close/", review.close, name="close"),
    path("review/<uuid:change_id>/waive/", review.waive, name="waive"),
    path("review/<uuid:change_id>/rebase/", review.rebase, name="rebase"),
]
