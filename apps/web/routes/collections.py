from django.urls import URLPattern, URLResolver, path

from apps.web.views import collections, members

urlpatterns: list[URLPattern | URLResolver] = [
    path("collections/", collections.collections, name="collections"),
    path("collections/<name>/", collections.collection, name="collection"),
    path("collections/<name>/members/", members.collection_members, name="collection_members"),
    path("collections/<name>/settings/", collections.settings, name="collection_settings"),
    path("collections/<name>/settings/policy/", collections.policy, name="collection_policy"),
    path("collections/<name>/settings/consent/", collections.consent, name="collection_consent"),
    path("collections/<name>/settings/rename/", collections.rename, name="rename_collection"),
    path("collections/<name>/settings/delete/", collections.delete, name="delete_collection"),
    # Not under /collections/, where any word may be a collection's name.
    path("new/collection/", collections.new_collection, name="new_collection"),
]
