"""The store of users, under the name that the usual hand-written one has."""

from .._user_store import UserStore

UserTensorStore = UserStore
