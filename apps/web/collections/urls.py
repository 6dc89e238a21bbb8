from django.urls import path

from apps.web.collections import views

urlpatterns = [
    path("collections/", views.collection_list, name="collections"),
    path("collections/<name>/", views.collection_detail, name="collection"),
    path("collections/<name>/members/", views.collection_members, name="collection_members"),
    path("collections/<name>/settings/", views.collection_settings, name="collection_settings"),
    path("collections/<name>/settings/policy/", views.policy, name="collection_policy"),
    path("collections/<name>/settings/manager/", views.manager, name="collection_manager"),
    path("collections/<name>/settings/pilots/", views.pilots, name="collection_pilots"),
    path("collections/<name>/settings/consent/", views.consent, name="collection_consent"),
    path("collections/<name>/settings/rename/", views.rename, name="rename_collection"),
    path("collections/<name>/settings/delete/", views.delete, name="delete_collection"),
    # This is not under /collections/, where "new" could be a collection's name.
    path("new/collection/", views.new_collection, name="new_collection"),
]
